//! The parts of SkyPilot's command line that belong to no one command of ours.

mod mixed_flags;
mod refusals;
mod spellings;

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;

use aloft::engine::Error;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, CommandFactory, FromArgMatches};

use crate::Cli;
use crate::commands::Verb;
use crate::terminal::Terminal;

/// The general flags whose value may be the next word.
const FLAGS_WITH_VALUES: [&str; 3] = ["-o", "--output", "--config"];

pub enum Rejection {
    /// SkyPilot has it, and aloft does not.
    Unsupported(Error),
    /// A mistake, or a request for help.
    Usage(clap::Error),
}

/// Which command a command line names.
#[derive(Default)]
struct Named {
    /// Such as `jobs queue`, whatever aliases were typed.
    path: String,
    /// The position after the command's last word.
    end: usize,
    /// The first word after that which is no flag.
    next: Option<String>,
    /// With all its flags. None if no command is named.
    command: Option<Command>,
}

/// Whether the program was started under the name `sky`, as scripts written for SkyPilot do.
pub fn is_sky() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    Path::new(&program).ends_with("sky")
}

/// Makes the commands that `text` suggests begin with the name that the user has typed.
pub fn with_own_name(text: &str) -> Cow<'_, str> {
    if is_sky() {
        text.replace("`aloft ", "`sky ").into()
    } else {
        text.into()
    }
}

pub fn parse(mut words: Vec<OsString>) -> Result<Cli, Rejection> {
    let tree = Cli::command();
    let named = Named::find(&tree, &words);
    if let Some(refusal) = named.refusal() {
        return Err(Rejection::Unsupported(refusal));
    }
    if let Some(help) = named.help_of_pools(&words) {
        return Err(Rejection::Usage(help));
    }
    spellings::respell(&mut words, &named);
    let tree = spellings::with_idle_flags(tree, &named);
    let matches = match named.branch_of(&tree).try_get_matches_from(&words) {
        Ok(matches) => Ok(matches),
        // Only the whole tree gives the whole help.
        Err(_) => tree.try_get_matches_from(&words),
    };
    if let Some(warning) = matches
        .as_ref()
        .ok()
        .and_then(|it| mixed_flags::warning(it, &words))
    {
        Terminal::new(false).warn(warning);
    }
    let cli = matches.and_then(|matches| Cli::from_arg_matches(&matches));
    cli.map_err(|error| {
        let refusal = unknown_flag(&error).and_then(|flag| refusals::of_flag(&named.path, flag));
        refusal.map_or(Rejection::Usage(error), Rejection::Unsupported)
    })
}

fn unknown_flag(error: &clap::Error) -> Option<&str> {
    match (error.kind(), error.get(ContextKind::InvalidArg)?) {
        (ErrorKind::UnknownArgument, ContextValue::String(flag)) => Some(flag),
        _ => None,
    }
}

impl Named {
    fn find(tree: &Command, words: &[OsString]) -> Self {
        let mut named = Self::default();
        let words = words.iter().map(|word| word.to_string_lossy());
        let mut words = words.enumerate().skip(1);
        while let Some((position, word)) = words.next() {
            let command = named.command.as_ref().unwrap_or(tree);
            if FLAGS_WITH_VALUES.contains(&&*word) {
                words.next();
            } else if let Some(below) = command.find_subcommand(&*word) {
                let mut below = below.clone().disable_help_subcommand(true);
                below.build();
                named.path = path_below(&named.path, below.get_name());
                named.end = position + 1;
                named.command = Some(below);
            } else if !word.starts_with('-') {
                named.next = Some(word.into_owned());
                break;
            }
        }
        named
    }

    fn first_word(&self) -> &str {
        self.path.split(' ').next().unwrap_or_default()
    }

    /// The tree with only this command, since handing the general flags down to all the others is most
    /// of the parser's work.
    fn branch_of(&self, tree: &Command) -> Command {
        Command::new("aloft")
            .args_override_self(true)
            .subcommand_required(true)
            .args(tree.get_arguments())
            .subcommands(tree.find_subcommand(self.first_word()))
    }

    /// To the parser, the `up` of `ssh up` is the name of a node.
    fn help_of_pools(&self, words: &[OsString]) -> Option<clap::Error> {
        Verb::of(self.next.as_deref()?).filter(|_| self.path == "ssh")?;
        let [_, flag] = &words[self.end..] else {
            return None;
        };
        Verb::help(flag)
    }

    fn refusal(&self) -> Option<Error> {
        let next = self.next.as_deref()?;
        refusals::of_command(&path_below(&self.path, next))
    }
}

fn path_below(path: &str, name: &str) -> String {
    format!("{path} {name}").trim_start().to_owned()
}
