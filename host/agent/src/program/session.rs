//! Serves one connection, on standard input and output.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use aloft_agent::frame;
use aloft_agent::protocol::{Destination, Ending, Facts, Reply, Request, Script};

use crate::autostop::control;
use crate::autostop::visit::Visit;
use crate::jobs::folder::JobFolder;
use crate::jobs::queue::Queue;
use crate::jobs::{cancel, folder, logs};
use crate::limits::budget;
use crate::metrics::history;
use crate::metrics::probe::Probe;
use crate::node::Node;
use crate::peers::{listener, ssh, tunnels};
use crate::script::{mark, runner};
use crate::streams::unbuffered;
use crate::{container, ending, forward, hooks, notices, own_program, ready, sftp, sync};

const READ_BUFFER_BYTES: usize = 256 << 10;

/// Starts a process that serves `connection`, and is alone in holding it open.
pub fn start_on(node: &Node, connection: OwnedFd) -> io::Result<Child> {
    own_program::restore()?;
    let log = node.open_to_append("agent.log");
    Command::new(own_program::path()?)
        .args(["session", &node.id])
        .stdin(connection.try_clone()?)
        .stdout(connection)
        .stderr(log.map_or_else(|_| Stdio::null(), Stdio::from))
        .spawn()
}

pub fn serve(node: &Node) -> io::Result<()> {
    let mut session = Session {
        node,
        requests: BufReader::with_capacity(READ_BUFFER_BYTES, unbuffered(io::stdin())?),
        replies: unbuffered(io::stdout())?,
        visit: None,
        probe: Probe::default(),
    };
    writeln!(session.replies, "\n{}", frame::GREETING)?;
    while let Ok(request) = frame::read(&mut session.requests) {
        if session.visit.is_none() && holds_off_autostop(&request) {
            session.visit = Some(Visit::begin(node)?);
        }
        let reply = match request {
            // These take over the connection.
            Request::EnterContainer => return container::enter(node),
            Request::Run(script) => return session.run(&script),
            Request::Connect { host, port } => return session.connect(&host, port),
            Request::Sftp => return session.serve_files(),
            request => session.answer(request).unwrap_or_else(failed),
        };
        if frame::write(&mut session.replies, &reply).is_err() {
            break;
        }
    }
    Ok(())
}

/// A driver's requests, autostop's own and a look at it do not show that a user has work to give.
/// Nor does what sshd would serve.
fn holds_off_autostop(request: &Request) -> bool {
    !matches!(
        request,
        Request::Run(_)
            | Request::End(_)
            | Request::EndWithin(..)
            | Request::SetBudget(_)
            | Request::Sample { .. }
            | Request::History { .. }
            | Request::EnterContainer
            | Request::CheckAutostop
            | Request::Connect { .. }
            | Request::Sftp
    )
}

fn failed(error: io::Error) -> Reply {
    Reply::Failed(error.to_string())
}

struct Session<'a> {
    node: &'a Node,
    requests: BufReader<File>,
    replies: File,
    visit: Option<Visit>,
    probe: Probe,
}

impl Session<'_> {
    /// Returns the reply that ends the exchange. Some requests are sent others before it.
    fn answer(&mut self, request: Request) -> io::Result<Reply> {
        let node = self.node;
        let done = |()| Reply::Done;
        match request {
            Request::Describe => describe(node).map(Reply::Facts),
            Request::Introduce {
                private_key,
                known_hosts,
                nodes,
            } => ssh::introduce(node, &private_key, &known_hosts, &nodes).map(done),
            Request::Listen { secret } => listener::ensure(node, &secret).map(done),
            Request::OpenTunnels(workers) => tunnels::open(node, &workers).map(Reply::Tunnels),
            Request::Sync(destination) => self.sync(destination).map(done),
            Request::Submit(spec) => {
                let job = Queue::lock(node)?.submit(&spec)?;
                Ok(Reply::Job(Box::new(job)))
            }
            Request::Jobs => {
                Queue::lock(node)?.advance()?;
                Ok(Reply::Jobs(folder::newest_first(node)?.collect()))
            }
            Request::Cancel(ids) => cancel::cancel_and_wait(node, &ids).map(Reply::Jobs),
            Request::Logs { job, start, follow } => {
                logs::send(node, job, start, follow, &mut self.replies)
            }
            Request::SetAutostop(wanted) => control::set(node, wanted).map(done),
            Request::EndScript { mark } => {
                mark::terminate_marked(&mark);
                Ok(Reply::Done)
            }
            Request::End(how) => end(&how, ending::FLUSH_TIMEOUT).map(done),
            Request::EndWithin(how, ms) => end(&how, Duration::from_millis(ms)).map(done),
            Request::ProveEnding { how, probe } => {
                // Some file systems have no links, and the spare is only a fallback.
                let _ = own_program::keep_spare(node);
                Ok(ending::prove(&how, probe.as_ref()).map_or_else(Reply::Unproven, done))
            }
            Request::ExpectStop => control::expect_stop(node).map(done),
            Request::CheckAutostop => control::check(node).map(Reply::Autostop),
            Request::CheckReadiness(needs) => {
                Ok(ready::check(node, needs).map_or(Reply::Done, Reply::Obstacle))
            }
            Request::SetBudget(alarms) => budget::set(node, alarms).map(done),
            Request::SetHooks(wanted) => hooks::set(node, &wanted).map(done),
            Request::PrepareToEnd(event) => {
                hooks::fire(node, event, None, Duration::MAX);
                notices::let_senders_finish(node);
                Ok(Reply::Done)
            }
            Request::HookLog(event) => Ok(Reply::Output(hooks::read_log(node, event)?.into())),
            Request::Notify { url, notice } => {
                notices::send(node, &url, &notice);
                Ok(Reply::Done)
            }
            Request::Sample { gpus } => Ok(Reply::Sample(self.probe.sample(node, gpus))),
            Request::History { nodes, most } => {
                let of = |position| history::latest(node, position, most);
                Ok(Reply::History((0..nodes as usize).map(of).collect()))
            }
            Request::GpuUse(ids) => {
                let mean = |id| JobFolder::of(node, id).tally().mean_percent();
                Ok(Reply::GpuUse(ids.into_iter().map(mean).collect()))
            }
            Request::Grace(_) => Err(io::Error::other("no script is running")),
            Request::Entries(_) | Request::Compare | Request::Data(_) | Request::EndOfFile => {
                Err(io::Error::other("no sync is under way"))
            }
            Request::Run(_) | Request::EnterContainer | Request::Connect { .. } | Request::Sftp => {
                Err(io::Error::other("this request takes over the connection"))
            }
        }
    }

    fn sync(&mut self, destination: Destination) -> io::Result<()> {
        let next_request = || {
            if let Some(visit) = &mut self.visit {
                visit.renew()?;
            }
            frame::read(&mut self.requests)
        };
        sync::receive(self.node, destination, next_request, &mut self.replies)?;
        ssh::keep_included(self.node)
    }

    fn connect(mut self, host: &str, port: u16) -> io::Result<()> {
        let stream = match forward::connect(host, port) {
            Ok(stream) => stream,
            Err(error) => return frame::write(&mut self.replies, &failed(error)),
        };
        frame::write(&mut self.replies, &Reply::Done)?;
        forward::join(&stream, self.requests, self.replies)
    }

    fn serve_files(mut self) -> io::Result<()> {
        frame::write(&mut self.replies, &Reply::Done)?;
        sftp::serve(&self.node.home, self.requests, self.replies)
    }

    fn run(mut self, script: &Script) -> io::Result<()> {
        let requests = self.requests.get_ref();
        if let Err(error) = ready::await_for(self.node, script, requests, &mut self.replies) {
            return frame::write(&mut self.replies, &failed(error));
        }
        match runner::run(self.node, script, self.requests, &mut self.replies) {
            Ok(()) => Ok(()),
            Err(error) => frame::write(&mut self.replies, &failed(error)),
        }
    }
}

fn end(how: &Ending, flush_timeout: Duration) -> io::Result<()> {
    ending::flush_mounts(flush_timeout);
    ending::end_node(how)
}

fn describe(node: &Node) -> io::Result<Facts> {
    Ok(Facts {
        agent: own_program::path()?.display().to_string(),
        ssh_config: node.path(ssh::CONFIG).display().to_string(),
        link_secret: node.path(listener::SECRET).display().to_string(),
        link_port: listener::port(node),
    })
}
