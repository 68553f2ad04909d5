use aloft::PluginInfo;
use aloft::engine::Result;
use aloft::plugins::Permission;
use aloft_views as views;

use crate::output::{lines_or, table};
use crate::{Code, Context};

pub fn run(context: &Context) -> Result<Code> {
    let setup = context.setup();
    let plugins = setup.plugins()?;
    let listed = plugins.list()?;
    let ignored = plugins.ignored()?;
    let view: Vec<_> = listed.iter().map(views::Plugin::from).collect();
    context.report(&view, || {
        table(
            ["NAME", "VERSION", "STATE", "MAY REACH"],
            listed.iter().map(row),
        )
    });
    context.terminal.warn_all(&ignored);
    for notice in plugins.displaced()? {
        context.terminal.say(&format!("Note: {notice}"));
    }
    for PluginInfo { name, problem, .. } in &listed {
        if let Some(problem) = problem {
            context
                .terminal
                .warn(format!("{name} cannot be used: {problem}"));
        }
    }
    Ok(0)
}

fn row(plugin: &PluginInfo) -> [String; 4] {
    let hosts = plugin.origins.iter().map(|origin| match origin.as_str() {
        aloft_access::KUBECONFIG_ORIGIN => "your Kubernetes clusters".into(),
        origin => origin.replace("https://", ""),
    });
    let own_hosts = plugin.permissions.iter().filter_map(|it| match it {
        Permission::SshPools => Some("your SSH pools".into()),
        Permission::SlurmLogins => Some("your Slurm login nodes".into()),
        _ => None,
    });
    [
        plugin.name.clone(),
        plugin.version.clone(),
        state(plugin).into(),
        lines_or(hosts.chain(own_hosts), "-"),
    ]
}

pub fn state(plugin: &PluginInfo) -> &'static str {
    if plugin.problem.is_some() {
        "broken"
    } else if plugin.bundled {
        "bundled"
    } else {
        "installed"
    }
}
