//! The folder behind a machine: its home, its sshd's configuration and its stand-in programs.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::{Access, Machines, SYSTEM_PATH};
use crate::Machine;

pub const POWERED_OFF: &str = "powered-off";
const STAND_INS: [&str; 6] = [
    "poweroff",
    "shutdown",
    "halt",
    "reboot",
    "systemctl",
    "sudo",
];
const SFTP_SERVERS: [&str; 3] = [
    "/usr/lib/openssh/sftp-server",
    "/usr/libexec/openssh/sftp-server",
    "/usr/lib/ssh/sftp-server",
];

pub fn prepare(
    folder: &Path,
    home: &Path,
    machine: &Machine,
    access: &Access,
    kind: Machines,
) -> io::Result<()> {
    let guest = &machine.guest;
    assert!(
        guest.folders.is_empty() || kind == Machines::Firewalled,
        "only a firewalled machine can mount a volume"
    );
    for name in STAND_INS {
        write(&folder.join("bin").join(name), include_str!("stand_in.sh"))?;
    }
    if guest.nvidia_gpus > 0 {
        // A container's own sshd does not have the stand-ins on its PATH.
        let programs = match kind {
            Machines::Firewalled => "files/usr/local/bin",
            _ => "bin",
        };
        let script =
            include_str!("nvidia_smi.sh").replace("GPU_COUNT", &guest.nvidia_gpus.to_string());
        write(&folder.join(programs).join("nvidia-smi"), &script)?;
    }
    for (path, content) in &guest.files {
        match path.strip_prefix('/') {
            None => write(&home.join(path), content)?,
            Some(path) if kind == Machines::Firewalled => {
                write(&folder.join("files").join(path), content)?
            }
            Some(_) => panic!("only a firewalled machine can have the file {path}"),
        }
    }

    let stand_ins = quote(&folder.join("bin").to_string_lossy());
    if !home.join(".profile").exists() {
        // A login shell resets PATH, which would uncover the real `poweroff`.
        write(
            &home.join(".profile"),
            &format!("export PATH={stand_ins}:\"$PATH\"\n"),
        )?;
    }
    let inherited = quote(&std::env::var("PATH").unwrap_or_default());
    let mut session = format!("export PATH={stand_ins}:{SYSTEM_PATH}:{inherited}\n");
    session.extend(
        guest
            .env
            .iter()
            .map(|(name, value)| format!("export {}\n", quote(&format!("{name}={value}")))),
    );
    session += "cd || exit\n[ -z \"$SSH_ORIGINAL_COMMAND\" ] || exec bash -c \"$SSH_ORIGINAL_COMMAND\"\nexec bash -l\n";
    write(&folder.join("session"), &session)?;

    if !folder.join("host_key").exists() {
        generate_key(&folder.join("host_key"));
    }
    write(
        &folder.join("authorized_keys"),
        &(guest.authorized_keys.join("\n") + "\n"),
    )?;
    write(
        &folder.join("sshd_config"),
        &sshd_config(folder, machine, access, kind),
    )
}

fn sshd_config(folder: &Path, machine: &Machine, access: &Access, kind: Machines) -> String {
    let Access {
        address,
        ssh_port,
        login,
        ..
    } = access;
    let (folder, private_address) = (folder.display(), machine.private_address);
    let mut lines = vec![
        format!("ListenAddress {address}:{ssh_port}"),
        format!("ListenAddress {private_address}:{ssh_port}"),
        format!("AllowUsers {login}"),
        format!("HostKey \"{folder}/host_key\""),
        format!("AuthorizedKeysFile \"{folder}/authorized_keys\""),
        format!("ForceCommand exec sh \"{folder}/session\""),
    ];
    let fixed = [
        "PidFile none",
        "UsePAM no",
        "StrictModes no",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "PermitUserRC no",
    ];
    lines.extend(fixed.map(str::to_owned));
    if !machine.guest.has_default_key_exchange {
        lines.push("KexAlgorithms curve25519-sha256".into());
    }
    lines.extend(
        SFTP_SERVERS
            .iter()
            .find(|path| Path::new(path).exists())
            .map(|path| format!("Subsystem sftp {path}")),
    );
    if kind == Machines::Loopback {
        lines.push(format!("SetEnv \"HOME={folder}/home\""));
    }
    lines.join("\n") + "\n"
}

pub fn generate_key(path: &Path) {
    let keygen = Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-C", "sim", "-f"])
        .arg(path)
        .status();
    assert!(
        keygen.is_ok_and(|status| status.success()),
        "ssh-keygen failed"
    );
}

fn write(path: &Path, content: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, content)?;
    fs::set_permissions(
        path,
        fs::Permissions::from_mode(if content.starts_with("#!") {
            0o755
        } else {
            0o644
        }),
    )
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
