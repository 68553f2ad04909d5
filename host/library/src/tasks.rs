//! Reading and planning tasks.

use std::collections::HashSet;

use aloft_engine::{
    Error, Launch, LaunchOptions, LimitPlan, Plan, RayManifest, Result, Scope, objections,
};
use aloft_plugins::Roster;
use aloft_task::{Execution, Source, Task, TaskFile};

use crate::{Aloft, Setup};

/// Reads no config. What a launch would object to is among the file's warnings.
pub fn validate(setup: &Setup, source: &Source) -> Result<TaskFile> {
    let roster = Roster::read(&setup.plugins()?)?;
    let clouds: Vec<_> = roster.entries.iter().map(|it| &it.file.manifest).collect();
    let mut file = source.read(&roster.clouds())?;
    for objection in file.tasks.iter().flat_map(|task| objections(task, &clouds)) {
        if !file.warnings.contains(&objection) {
            file.warnings.push(objection);
        }
    }
    Ok(file)
}

/// Ready to plan: every required variable has a value. Warns of what is odd in it or in the config.
pub fn read(aloft: &Aloft, source: &Source) -> Result<TaskFile> {
    let file = read_and_warn(aloft, source)?;
    file.require_variables()?;
    Ok(file)
}

/// Like [`read`], for a cluster, which runs one task.
pub fn read_one(aloft: &Aloft, source: &Source) -> Result<Task> {
    only_task(&read(aloft, source)?)
}

fn only_task(file: &TaskFile) -> Result<Task> {
    match &file.tasks[..] {
        [task] => Ok(task.clone()),
        tasks => Err(Error::unsupported(
            format!(
                "the file holds {} tasks, and one cluster runs one",
                tasks.len()
            ),
            "put each in a file of its own, or run them with `aloft jobs launch`",
        )),
    }
}

/// The clouds that a plan covers: those named, with or without credentials, or else the usual ones.
pub fn scope(clouds: &[String]) -> Scope<'_> {
    if clouds.is_empty() {
        Scope::EnabledOrAll
    } else {
        Scope::Only(clouds)
    }
}

/// Plans within the [`scope`] of `clouds`, and gives the plan's warnings as events too.
pub async fn plan(aloft: &Aloft, file: &TaskFile, clouds: &[String]) -> Result<Plan> {
    let plan = aloft
        .engine
        .plan(&file.tasks, file.execution, scope(clouds))
        .await?;
    for warning in &plan.warnings {
        aloft.warn(warning.clone());
    }
    Ok(plan)
}

/// What a launch would do.
pub struct DryRun {
    pub cluster: String,
    pub plan: Plan,
    pub limits: Option<LimitPlan>,
}

/// Runs the checks of a launch. The plan's warnings are given as events too.
pub async fn dry_run(aloft: &Aloft, file: &TaskFile, mut options: LaunchOptions) -> Result<DryRun> {
    options.is_dry_run = true;
    let mut task = only_task(file)?;
    // With this, the plan itself says which clouds cannot stop.
    for resources in &mut task.resources.alternatives {
        resources.autostop = options.autostop(resources);
    }
    let scope = scope(&options.clouds);
    let mut launch = aloft.engine.prepare_launch(task, options.clone()).await?;
    let plan = match launch.plan.take() {
        Some(plan) => plan,
        None => {
            let name = &launch.name;
            let reused =
                format!("{name} exists, and a launch would use it; the plan is for a new one");
            launch.warnings.push(reused);
            aloft
                .engine
                .plan(&file.tasks, file.execution, scope)
                .await?
        }
    };
    Ok(DryRun {
        limits: launch.limit_plan().cloned(),
        plan: with_warnings(aloft, plan, launch.warnings),
        cluster: launch.name,
    })
}

/// The plan of a whole file, on the clouds that its `launches` can use. `warnings` are theirs.
pub async fn plan_for_launches(
    aloft: &Aloft,
    file: &TaskFile,
    clouds: &[String],
    launches: &[Launch],
    warnings: Vec<String>,
) -> Result<Plan> {
    let planning = aloft
        .engine
        .plan(&file.tasks, file.execution, scope(clouds));
    let mut plan = planning.await?;
    for (planned, launch) in plan.tasks.iter_mut().zip(launches) {
        // A group has chosen its places, and their order, for all of its tasks together.
        if file.execution == Execution::Parallel {
            planned.candidates = launch.candidates().to_vec();
            continue;
        }
        let usable: HashSet<&str> = launch.candidates().iter().map(|it| it.cloud()).collect();
        planned.candidates.retain(|it| usable.contains(it.cloud()));
    }
    Ok(with_warnings(aloft, plan, warnings))
}

fn with_warnings(aloft: &Aloft, mut plan: Plan, warnings: Vec<String>) -> Plan {
    for warning in &warnings {
        aloft.warn(warning.clone());
    }
    plan.warnings = warnings;
    plan
}

/// The RayJob that a launch would apply. With no `cluster`, it takes the task's name.
pub async fn ray_manifest(
    aloft: &Aloft,
    source: &Source,
    cluster: Option<&str>,
) -> Result<RayManifest> {
    let mut file = read_and_warn(aloft, source)?;
    // Only the name of a secret is shown, so it needs no value.
    for task in &mut file.tasks {
        for name in task.missing_secrets.drain(..) {
            task.secrets.insert(name, Default::default());
        }
    }
    file.require_variables()?;
    let [task] = &file.tasks[..] else {
        return Err(Error::unsupported(
            format!(
                "the file holds {} tasks, and a RayJob runs one",
                file.tasks.len()
            ),
            "put each in a file of its own",
        ));
    };
    let name = cluster.or(task.name.as_deref()).unwrap_or_default();
    aloft.engine.ray_manifest(task, name).await
}

fn read_and_warn(aloft: &Aloft, source: &Source) -> Result<TaskFile> {
    let file = source.read(&aloft.clouds)?;
    for warning in aloft.warnings.iter().chain(&file.warnings) {
        aloft.warn(warning.clone());
    }
    Ok(file)
}
