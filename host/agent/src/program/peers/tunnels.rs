//! The head logs in to each worker once, hands it the agent, and keeps that ssh as a tunnel. The host
//! and every stage of a job then reach the worker through it, with no login of their own.
//!
//! A tunnel is only a short cut. Whoever finds that there is none, or that it does not answer, logs in.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use aloft_agent::protocol::{Peer, Tunnels, Worker};
use aloft_agent::{bootstrap, frame, shell_quote};
use aloft_system::{Os, ThisOs};
use sha2::{Digest, Sha256};

use super::{sockets, ssh};
use crate::node::Node;
use crate::{command, own_program};

pub const SUBCOMMAND: &str = "open-tunnels";
const OPENING_LOCK: &str = "tunnels.lock";
/// In the node's folder: what the ssh of each tunnel has said. It holds a lock on that file.
const LOGS: &str = "tunnels";
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
const SSH_OPTIONS: [&str; 4] = [
    "StrictHostKeyChecking=accept-new",
    "ExitOnForwardFailure=yes",
    "ConnectTimeout=10",
    // Processors have instructions for these, and the head encrypts for every worker.
    "Ciphers=aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr",
];

/// None unless the head has a tunnel to the node that `peer` logs in to.
pub fn connect(node: &Node, peer: &Peer) -> Option<UnixStream> {
    let alias = match &peer.command[..] {
        [program, .., alias, _line] if program == "ssh" => alias,
        _ => return None,
    };
    let name = Name::new(node, &own_program::name().ok()?, alias);
    sockets::connect(&name.on_head()).ok()
}

/// By way of another process, since a session may go on to run a script, and end all its children.
pub fn open(node: &Node, workers: &[Worker]) -> io::Result<Tunnels> {
    let mut opener = Command::new(own_program::path()?);
    opener.args([SUBCOMMAND, &node.id]);
    let reply = command::run(&mut opener, &frame::encode(&workers)?)?;
    frame::read(&mut &reply[..])
}

/// That process.
pub fn serve(node: &Node) -> io::Result<()> {
    let workers: Vec<Worker> = frame::read(&mut io::stdin())?;
    let _opening = node.lock(OPENING_LOCK)?;
    fs::create_dir_all(node.path(LOGS))?;
    let program = &Program::own()?;
    let sockets = std::thread::scope(|scope| {
        let opening = workers.iter().map(|worker| {
            let tunnel = Tunnel::new(node, worker, program);
            scope.spawn(move || tunnel.ensure())
        });
        let opening = Vec::from_iter(opening).into_iter();
        opening.map(|thread| thread.join().ok()?.ok()).collect()
    });
    let known_hosts = fs::read_to_string(node.path(ssh::KNOWN_HOSTS))?;
    let tunnels = Tunnels {
        sockets,
        known_hosts,
    };
    frame::write(&mut io::stdout(), &tunnels)
}

struct Program {
    name: String,
    /// What `uname -sm` prints where it runs.
    system: String,
    bytes: Vec<u8>,
}

impl Program {
    fn own() -> io::Result<Self> {
        let uname = rustix::system::uname();
        let system = [uname.sysname(), uname.machine()].map(|word| word.to_string_lossy());
        let mut bytes = Vec::new();
        ThisOs::open_own_program()?.read_to_end(&mut bytes)?;
        Ok(Self {
            name: own_program::name()?,
            system: system.join(" "),
            bytes,
        })
    }
}

struct Tunnel<'a> {
    node: &'a Node,
    worker: &'a Worker,
    program: &'a Program,
    name: Name,
}

/// Of a tunnel's files. Each version of the agent has its own, since only it speaks its protocol.
struct Name(String);

impl Name {
    fn new(head: &Node, program: &str, alias: &str) -> Self {
        let digest = Sha256::digest(format!("{} {program} {alias}", head.id));
        Self(format!("{digest:.16x}"))
    }

    fn on_head(&self) -> PathBuf {
        sockets::folder().join(format!("{}-head", self.0))
    }

    fn on_worker(&self) -> PathBuf {
        sockets::folder().join(format!("{}-worker", self.0))
    }
}

impl<'a> Tunnel<'a> {
    fn new(node: &'a Node, worker: &'a Worker, program: &'a Program) -> Self {
        Self {
            node,
            worker,
            program,
            name: Name::new(node, &program.name, &worker.alias),
        }
    }

    /// Returns the socket on the head.
    fn ensure(&self) -> io::Result<String> {
        let log = format!("{LOGS}/{}.log", self.name.0);
        if let Some(log) = self.node.try_lock(log)? {
            self.log_in(log)?;
        }
        Ok(self.name.on_head().display().to_string())
    }

    fn log_in(&self, log: File) -> io::Result<()> {
        sockets::make_room(&self.name.on_head())?;
        log.set_len(0)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(SILENCE_TIMEOUT))?;
        ours.set_write_timeout(Some(SILENCE_TIMEOUT))?;
        let mut ssh = self
            .ssh()
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(log)
            .spawn()?;
        await_acceptor(&ours, self.program).inspect_err(|_| {
            let _ = ssh.kill();
            let _ = ssh.wait();
        })
    }

    fn ssh(&self) -> Command {
        let [near, far] =
            [self.name.on_head(), self.name.on_worker()].map(|end| end.display().to_string());
        let arguments = format!("accept {} {far}", self.worker.node_id);
        let line = bootstrap::line(&self.program.name, &arguments);
        let mut ssh = Command::new("ssh");
        ssh.arg("-F")
            .arg(self.node.path(ssh::CONFIG))
            .args(["-T", "-e", "none", "-L", &format!("{near}:{far}")])
            .args(SSH_OPTIONS.into_iter().flat_map(|option| ["-o", option]))
            .arg(&self.worker.alias)
            // The login's own shell may be of another family.
            .arg(format!("sh -c {}", shell_quote(&line)))
            .process_group(0);
        ssh
    }
}

/// Sends the program if the worker asks for it.
fn await_acceptor(mut worker: &UnixStream, program: &Program) -> io::Result<()> {
    for line in BufReader::new(worker).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if line == frame::GREETING {
            return Ok(());
        }
        let Some(system) = line.strip_prefix(bootstrap::WANTED) else {
            continue;
        };
        if system != program.system {
            return Err(io::Error::other("it needs another build of the agent"));
        }
        writeln!(worker, "{}", program.bytes.len())?;
        worker.write_all(&program.bytes)?;
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
