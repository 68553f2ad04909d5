//! The program that runs on nodes. It has no daemon, but runs as several short-lived processes:
//!
//! - A *session* serves one connection, from the host or from the head node.
//! - A *driver* runs one phase of one job, through a session on each of the job's nodes.
//! - The *keeper* lives only while a job, an autostop or a limit needs watching. It also takes
//!   the samples.
//! - The *guard* lives while an autostop or a limit is set. It and the keeper each restart the other.
//! - The *acceptor* is a worker's end of the head's tunnel, and goes when that has been idle.
//! - The *listener* stands in for sshd on a node that has none.
//! - One posts each notice, and one awaits a preemption if a hook is for that.
//!
//! Scripts call it as `$ALOFT_AGENT`, to `lock` their input and to list `marked` processes.
//!
//! These processes share only the files in the [node's folder](node), under [one lock](queue_lock).

mod agent_log;
mod autostop;
mod boot;
mod clock;
mod command;
mod container;
mod curl;
mod ending;
mod forward;
mod hooks;
mod jobs;
mod keeper;
mod limits;
mod metrics;
mod node;
mod notices;
mod own_program;
mod peers;
mod queue_lock;
mod ready;
mod script;
mod session;
mod sftp;
mod streams;
mod sync;
mod terminal;
mod watchers;

use std::io;
use std::process::ExitCode;

use node::Node;

fn main() -> ExitCode {
    own_program::hold();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            agent_log::report(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> io::Result<()> {
    match arguments {
        ["session", node] => session::serve(&Node::open(node)?),
        ["disarmed-session", node] => {
            let node = Node::open(node)?;
            autostop::control::set(&node, None)?;
            session::serve(&node)
        }
        ["drive", node, job] => {
            let node = Node::open_detached(node)?;
            let job = job.parse().map_err(io::Error::other)?;
            jobs::driver::drive(&node, job)
        }
        ["entrypoint", node, folder] => {
            let code = script::entrypoint::run(&Node::open(node)?, folder.as_ref())?;
            std::process::exit(code)
        }
        [sync::sudo::SUBCOMMAND] => sync::sudo::serve(),
        ["terminal", program, words @ ..] => std::process::exit(terminal::run(program, words)?),
        ["lock"] => Ok(streams::unbuffered(io::stdin())?.lock()?),
        ["marked", variable, value] => script::mark::list(variable, value),
        ["idle"] => container::idle(),
        ["keep", node] => keeper::keep(&Node::open_detached(node)?),
        ["guard", node] => autostop::guard::guard(&Node::open_detached(node)?),
        ["resume", node] => {
            let node = Node::open(node)?;
            autostop::control::resume_after_boot(&node)?;
            hooks::preemption::resume(&node)
        }
        ["notify"] => notices::deliver(),
        ["await-preemption", node] => {
            Node::open_detached(node).map(|node| hooks::preemption::await_notice(&node))
        }
        ["preempted", node] => Node::open(node).map(|node| hooks::preemption::on_notice(&node)),
        ["listen", node] => peers::listener::listen(&Node::open_detached(node)?),
        [peers::tunnels::SUBCOMMAND, node] => peers::tunnels::serve(&Node::open(node)?),
        ["accept", node, socket] => peers::acceptor::accept(&Node::open(node)?, socket.as_ref()),
        ["dial", address, port, secret_file] => peers::dialler::dial(address, port, secret_file),
        _ => Err(io::Error::other("this program is started by aloft")),
    }
}
