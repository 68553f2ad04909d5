use aloft::PluginInfo;
use aloft::engine::Result;

use crate::output::table;
use crate::{Code, Context};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the plugins, and the addresses that each may reach
    #[command(after_help = "Example:\n  aloft plugin list -o json")]
    List,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Code> {
        let (Command::List, plugins) = (self.command, context.open()?.plugins);
        let row = |plugin: &PluginInfo| {
            let origins = if plugin.origins.is_empty() { "-".into() } else { plugin.origins.join("\n") };
            [plugin.name.clone(), plugin.version.clone(), origins]
        };
        context.report(&plugins, || table(["NAME", "VERSION", "MAY REACH"], plugins.iter().map(row)));
        Ok(0)
    }
}
