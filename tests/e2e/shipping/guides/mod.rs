//! The manual's worked examples and its command reference, against the binary.
//! `INSTA_UPDATE=always` rewrites them.

mod page;
mod reader;
mod settings;

use regex::Regex;

use self::reader::Reader;
use self::settings::*;
use super::commands::commands;
use crate::harness::User;

macro_rules! guides {
    ($($test:ident: $page:literal $setting:ident,)*) => {
        $(#[test] fn $test() { $setting(concat!("docs/", $page, ".md")) })*
    };
}

guides! {
    quickstart: "quickstart" on_runpod,
    skypilot: "skypilot" on_runpod,
    clouds: "clouds" on_runpod,
    ssh_pools: "clouds/ssh" on_a_pool,
    slurm: "clouds/slurm" at_a_slurm_site,
    clusters: "clusters" on_runpod,
    buckets: "buckets" with_a_store,
    volumes: "volumes" with_mounts,
    docker: "docker" with_a_registry,
    ray: "ray" with_ray,
    jobs: "jobs" on_runpod,
    job_groups: "job-groups" on_aws,
    pools: "pools" on_runpod,
    services: "services" on_aws,
    dashboard: "dashboard" on_runpod,
    spend: "spend" on_runpod,
    limits: "limits" on_runpod,
    notices: "notices" on_runpod,
    teams: "teams" on_two_computers,
    company_networks: "company-networks" behind_a_jump_host,
    identities: "identities" on_aws,
    python: "python" with_python,
    plugins: "plugins" with_a_plugin,
    plugin_index: "plugin-index" with_a_plugin,
    plugin_guide: "plugin-guide" with_a_plugin,
    plugin_sign_in: "plugin-sign-in" with_a_plugin,
    plugin_testing: "plugin-testing" with_a_plugin,
    troubleshooting: "troubleshooting" on_runpod,
    planning: "planning" with_no_account,
    tasks: "tasks" with_no_account,
    config: "config" with_no_account,
    shell: "shell" with_no_account,
    lifecycle: "lifecycle" on_runpod,
}

#[test]
fn readme() {
    Reader::at(&User::new()).follow("README.md");
}

#[test]
fn the_command_reference_is_the_help_of_every_command() {
    let user = User::new();
    let overview = user.ok("--help");
    let mut page = format!(
        "# Commands\n\nThis page is generated from `aloft --help`. The options under \"General\" hold for every command.\n\
         [Config and scripting](config.md#for-programs) has the exit codes and the JSON.\n\n```text\n{overview}```\n"
    );
    let general = Regex::new(r"General:\n(.+\n)+\n").unwrap();
    for command in commands(&user, "") {
        let help = user.ok(&format!("{command} --help"));
        page += &format!(
            "\n## aloft {command}\n\n```text\n{}```\n",
            general.replace(&help, "")
        );
    }
    page::assert_is("docs/commands.md", &page);
}
