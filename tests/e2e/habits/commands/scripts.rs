//! What scripts that were written for SkyPilot do and look for.

use super::script;
use crate::harness::User;

#[test]
fn under_the_name_sky_a_piped_answer_counts_and_hints_say_sky() {
    let user = User::new();
    let printed = script(
        &user,
        "echo y | aloft launch -c a --infra local 2>&1 | grep -o 'no terminal'
         sky launch -c a --infra local 2>&1 </dev/null | grep -o 'add -y'
         echo n | sky launch -c a --infra local 2>&1 | grep -o 'you declined'
         sky status
         echo y | sky launch -c a --infra local 2>&1 | grep -o '`[a-z]* down a`'
         sky exec a -d true | grep -o 'sky logs a 1'
         yes | sky down a
         sky cost-report --days 0 | grep -c -e '^a ' -e '^Total Cost: \\$0' -e total",
    );
    assert_eq!(
        printed,
        "no terminal\nadd -y\nyou declined\nNo clusters.\n`sky down a`\nsky logs a 1\na: removed\n3\n"
    );
}

#[test]
fn skypilots_other_spellings_mean_what_they_do_there() {
    let user = User::new();
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(user.ok("-v"), format!("aloft {version}\n"));
    assert_eq!(user.json("api info")["client"]["version"], version);

    let uses_spot = |flags: &str| {
        let plan = user.json(&format!("{flags} --dryrun --clouds aws --gpus T4 true"));
        plan["tasks"][0]["candidates"][0]["use_spot"] == true
    };
    assert!(uses_spot("spot launch") && uses_spot("spot launch --use-spot"));
    assert!(!uses_spot("spot launch --no-use-spot") && !uses_spot("jobs launch -n spot"));

    let line = "launch -y -y -c other -c up --infra local -no-d --no-async echo followed";
    assert_eq!(user.ok(line), "followed\n");
    assert_ne!(user.json("queue up")[0]["name"], "o-d");
    assert_eq!(user.ok("ssh up echo in"), "in\n");
    assert_eq!(user.ok("exec up --async sleep 600"), "");
    user.ok("exec up --async sleep 600");
    let cancelled = user.json("cancel -y -u --async up");
    assert_eq!(cancelled.as_array().unwrap().len(), 2);
    assert_eq!(user.ok("down -y -u --async"), "up: removed\n");
    assert!(user.ok("ssh up --help").contains("Usage: aloft ssh up"));
    user.run("ssh up").exits(1).says("you have no SSH pools");
}
