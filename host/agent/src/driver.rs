//! Sees one phase of one job through on all its nodes, and writes its log.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use aloft_agent::frame;
use aloft_agent::job::{Job, JobId, JobSpec, JobStatus, Seat};
use aloft_agent::protocol::{Reply, Request, Script};

use crate::link::Link;
use crate::node::{Node, report};
use crate::queue::{self, Queue};

const CANCEL_POLL: Duration = Duration::from_millis(100);
/// How long nodes get to end their processes and say so.
const WIND_DOWN: Duration = Duration::from_secs(20);
const LONGEST_LINE: usize = 64 << 10;

enum Outcome {
    Succeeded,
    Failed(String),
    Cancelled,
}

pub fn drive(node: &Node, id: JobId) -> io::Result<()> {
    let job = queue::job(node, id)?;
    let is_setup = job.status == JobStatus::SettingUp;
    let outcome =
        node.load(queue::file(id, "spec.json")).and_then(|spec| Phase { node, job: &job, spec, is_setup }.run());
    let queue = Queue::lock(node)?;
    match outcome {
        Ok(Outcome::Succeeded) if is_setup && is_cancelled(node, id) => queue.finish(job, JobStatus::Cancelled, None),
        Ok(Outcome::Succeeded) if is_setup => queue.save(&Job { status: JobStatus::Pending, ..job }),
        Ok(Outcome::Succeeded) => queue.finish(job, JobStatus::Succeeded, None),
        Ok(Outcome::Failed(reason)) => {
            queue.finish(job, if is_setup { JobStatus::FailedSetup } else { JobStatus::Failed }, Some(reason))
        }
        Ok(Outcome::Cancelled) => queue.finish(job, JobStatus::Cancelled, None),
        Err(error) => queue.finish(job, JobStatus::FailedDriver, Some(error.to_string())),
    }?;
    queue.advance().map(drop)
}

fn is_cancelled(node: &Node, id: JobId) -> bool {
    node.path(queue::file(id, "cancel")).exists()
}

struct Phase<'a> {
    node: &'a Node,
    job: &'a Job,
    spec: JobSpec,
    is_setup: bool,
}

impl Phase<'_> {
    fn run(&self) -> io::Result<Outcome> {
        if !self.is_setup {
            // Nothing needs its secrets on the disk from here on.
            std::fs::remove_file(self.node.path(queue::file(self.job.id, "spec.json")))?;
        }
        let Some(text) = (if self.is_setup { &self.spec.setup } else { &self.spec.run }) else {
            return Ok(Outcome::Succeeded);
        };
        let every_node = || (0..self.spec.nodes.len() as u32).map(|node| Seat { node, gpus: Vec::new() }).collect();
        let seats: Vec<Seat> = if self.is_setup { every_node() } else { self.job.seats.clone() };
        // No rank starts until all can.
        let opening: Vec<_> =
            seats.iter().map(|seat| Link::open(self.node, &self.spec.nodes[seat.node as usize])).collect();
        let mut links = Vec::new();
        for (rank, link) in opening.into_iter().enumerate() {
            match link.and_then(Link::ready) {
                Ok(link) => links.push(link),
                Err(error) => {
                    return Ok(Outcome::Failed(format!("the node of rank {rank} cannot be reached: {error}")));
                }
            }
        }
        let (sender, events) = mpsc::sync_channel(16);
        let (mut holds, mut carriers) = (Vec::new(), Vec::new());
        for (rank, Link { mut requests, mut replies, carrier }) in links.into_iter().enumerate() {
            let script = Script {
                name: self.name().into(),
                text: text.clone(),
                variables: self.variables(&seats, rank),
                mark: queue::mark(self.node, self.job),
            };
            // If this fails, so does the reading below.
            let _ = frame::write(&mut requests, &Request::Run(script));
            let sender = sender.clone();
            std::thread::spawn(move || {
                let mut goes_on = true;
                while goes_on {
                    let reply = frame::read::<Reply>(&mut replies).ok();
                    goes_on = matches!(reply, Some(Reply::Output(_))) & sender.send((rank, reply)).is_ok();
                }
            });
            holds.push(requests);
            carriers.push(carrier);
        }
        drop(sender);

        let mut log = Log::new(queue::open_log(self.node, self.job.id)?, seats.len());
        let (mut ended, mut checked, mut returned) = (None, Instant::now(), Vec::new());
        while ended.as_ref().is_none_or(|(_, since): &(_, Instant)| since.elapsed() < WIND_DOWN) {
            let event = events.recv_timeout(CANCEL_POLL);
            if let (Ok((rank, Some(Reply::Exited(_)))), None) = (&event, &ended) {
                returned.push(&seats[*rank]);
            }
            let mut outcome = match event {
                Ok((rank, Some(Reply::Output(bytes)))) => log.write(rank, &bytes).map(|()| None)?,
                Ok((rank, last)) => {
                    log.finish(rank).map(|()| self.failure(last, rank, seats.len()).map(Outcome::Failed))?
                }
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            if outcome.is_none() && checked.elapsed() >= CANCEL_POLL {
                checked = Instant::now();
                outcome = is_cancelled(self.node, self.job.id).then_some(Outcome::Cancelled);
            }
            if let Some(outcome) = outcome.filter(|_| ended.is_none()) {
                // Letting go of a node is what tells it to end the script.
                holds.clear();
                ended = Some((outcome, Instant::now()));
            }
        }
        let Some((outcome, _)) = ended else { return Ok(Outcome::Succeeded) };
        std::thread::scope(|scope| {
            for seat in returned {
                scope.spawn(|| self.end_leftovers(seat).inspect_err(report));
            }
        });
        Ok(outcome)
    }

    /// A rank that has returned may have left a server behind for the others.
    fn end_leftovers(&self, seat: &Seat) -> io::Result<Reply> {
        let mut link = Link::open(self.node, &self.spec.nodes[seat.node as usize])?.ready()?;
        frame::write(&mut link.requests, &Request::EndScript { mark: queue::mark(self.node, self.job) })?;
        frame::read(&mut link.replies)
    }

    fn name(&self) -> &'static str {
        if self.is_setup { "setup" } else { "run" }
    }

    fn failure(&self, last: Option<Reply>, rank: usize, ranks: usize) -> Option<String> {
        let place = if ranks > 1 { format!(" on rank {rank}") } else { String::new() };
        match last {
            Some(Reply::Exited(0)) => None,
            Some(Reply::Exited(code)) => Some(format!("`{}` exited with code {code}{place}", self.name())),
            Some(Reply::Failed(why)) => Some(format!("`{}` could not start{place}: {why}", self.name())),
            _ => Some(format!("the node of rank {rank}, or its agent, was lost")),
        }
    }

    fn variables(&self, seats: &[Seat], rank: usize) -> Vec<(String, String)> {
        let addresses: Vec<&str> =
            seats.iter().map(|seat| self.spec.nodes[seat.node as usize].address.as_str()).collect();
        let prefix = if self.is_setup { "SKYPILOT_SETUP" } else { "SKYPILOT" };
        let mut variables = self.spec.variables.clone();
        variables.extend([
            ("SKYPILOT_NUM_NODES".into(), seats.len().to_string()),
            (format!("{prefix}_NODE_RANK"), rank.to_string()),
            (format!("{prefix}_NODE_IPS"), addresses.join("\n")),
            (format!("{prefix}_NUM_GPUS_PER_NODE"), self.job.demand.gpus.ceil().to_string()),
        ]);
        if !self.is_setup {
            let devices: Vec<String> = seats[rank].gpus.iter().map(u32::to_string).collect();
            // In front, so that a task's own value for any of these wins.
            variables.splice(
                0..0,
                [
                    ("CUDA_VISIBLE_DEVICES".into(), devices.join(",")),
                    ("SKYPILOT_TASK_ID".into(), format!("{}{}", self.spec.task_id_prefix, self.job.id)),
                    ("SKYPILOT_INTERNAL_JOB_ID".into(), self.job.id.to_string()),
                ],
            );
        }
        variables
    }
}

/// With several ranks, keeps their lines whole and says whose each is.
struct Log {
    file: File,
    unfinished: Vec<Vec<u8>>,
}

impl Log {
    fn new(file: File, ranks: usize) -> Self {
        Self { file, unfinished: vec![Vec::new(); ranks] }
    }

    fn write(&mut self, rank: usize, bytes: &[u8]) -> io::Result<()> {
        if self.unfinished.len() == 1 {
            return self.file.write_all(bytes);
        }
        let (line, prefix, mut lines) = (&mut self.unfinished[rank], format!("(rank {rank}) "), Vec::new());
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            // A progress bar may redraw itself for hours without a newline, so each drawing is a line.
            let is_redrawn = line.ends_with(b"\r") && piece != b"\n";
            if is_redrawn || line.len() >= LONGEST_LINE {
                let drawn = line.strip_suffix(b"\r").unwrap_or(line);
                lines.extend(if drawn.is_empty() { Vec::new() } else { [prefix.as_bytes(), drawn, b"\n"].concat() });
                line.clear();
            }
            line.extend(piece);
            if line.ends_with(b"\n") {
                lines.extend(prefix.as_bytes());
                lines.append(line);
            }
        }
        self.file.write_all(&lines)
    }

    fn finish(&mut self, rank: usize) -> io::Result<()> {
        if self.unfinished[rank].is_empty() { Ok(()) } else { self.write(rank, b"\n") }
    }
}
