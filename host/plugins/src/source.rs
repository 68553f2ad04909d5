//! Finds the file that the user means: in a folder, on the web, in a registry, or among the plugins.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aloft_access::download::Download;
use aloft_engine::{Error, ErrorKind, Event, Result};
use aloft_provider::{Manifest, text};
use aloft_sandbox::{FileError, PluginFile, unusable};

use crate::index::{Indexes, Wanted};
use crate::{Entry, PluginInfo, Plugins, Roster};

/// A plugin that has been read, and not run.
pub struct Candidate {
    pub(crate) file: PluginFile,
    pub info: PluginInfo,
    /// Whether it is one of the user's plugins, as opposed to a file.
    pub is_present: bool,
    /// The project that it was built in, if that is what the user named.
    pub folder: Option<PathBuf>,
}

impl Plugins<'_> {
    /// The plugin of that name, unless a file has it too; otherwise as [`Plugins::fetch`].
    pub async fn find(&self, source: &str) -> Result<Candidate> {
        let is_path =
            Path::new(source).is_file() || Path::new(source).join("manifest.toml").exists();
        let entries = Roster::read(self)?.entries;
        let similar =
            text::did_you_mean(source, entries.iter().map(|entry| entry.info.name.as_str()));
        let named = entries
            .into_iter()
            .find(|entry| entry.file.manifest.is_called(source));
        match named {
            Some(Entry { file, mut info }) if !is_path => {
                info.problem = file.bytes().err().map(str::to_owned);
                Ok(Candidate {
                    file,
                    info,
                    is_present: true,
                    folder: None,
                })
            }
            None if Manifest::is_name(source)
                && !Path::new(source).exists()
                && Indexes::of(self).list()?.is_empty() =>
            {
                Err(Error::invalid(
                    format!("no plugin or file is named `{source}`"),
                    similar.unwrap_or_else(|| "`aloft plugin list` shows the plugins".into()),
                ))
            }
            _ => self.fetch(source, None).await,
        }
    }

    /// `source` is a file, a project's folder, an https URL, an OCI reference, or `NAME[@VERSION]`
    /// in the user's indexes. `digest` is `[sha256:]HEX`.
    pub async fn fetch(&self, source: &str, digest: Option<&str>) -> Result<Candidate> {
        self.fetch_from(None, source, digest).await
    }

    /// [`Plugins::fetch`], where with an `index` the source is a name in that index.
    #[doc(hidden)]
    pub async fn fetch_from(
        &self,
        index: Option<&str>,
        source: &str,
        digest: Option<&str>,
    ) -> Result<Candidate> {
        let expected = digest.map(parse_digest).transpose()?;
        let path = Path::new(source);
        let is_remote = !path.exists() && (source.contains("://") || looks_like_reference(source));
        if index.is_none() && Wanted::is_like(source) && is_local(path) {
            self.require_no_pin(source)?;
        }
        let candidate = if index.is_some() || (Wanted::is_like(source) && !is_local(path)) {
            Indexes::of(self).fetch(source, index).await?
        } else if is_remote {
            self.download(source).await?.into_candidate()?
        } else {
            self.open(path)?
        };
        let actual = candidate.file.digest();
        if let Some(expected) = expected
            && expected != actual
        {
            let shown = without_secrets(source);
            return Err(Error::invalid(
                format!("{shown} has the digest sha256:{actual}, not sha256:{expected}"),
                "it is not the file that you expect; nothing was installed",
            ));
        }
        Ok(candidate)
    }

    /// The current folder may be a stranger's, so a bare name never puts a file there in the place
    /// of a signed plugin.
    fn require_no_pin(&self, source: &str) -> Result<()> {
        let name = source.split('@').next().unwrap_or_default();
        let installed = self.as_granted(&name.to_ascii_lowercase());
        if installed.is_none_or(|info| info.publisher.is_none()) {
            return Ok(());
        }
        let source = text::printable(source);
        Err(Error::invalid(
            format!("`{source}` is both a signed plugin and something unsigned in this folder"),
            format!("add --index NAME for the one, or write ./{source} for the other"),
        ))
    }

    /// A file, or the build in a project's folder.
    pub(crate) fn open(&self, path: &Path) -> Result<Candidate> {
        if !path.is_dir() {
            return Fetched::from_file(path)?.into_candidate();
        }
        let build = self.find_build(path)?;
        if let Some(why) = staleness(path, &build) {
            self.emit(Event::Warning(why));
        }
        Ok(Candidate {
            folder: Some(path.to_owned()),
            ..Fetched::from_file(&build)?.into_candidate()?
        })
    }

    /// [`Self::open`], for what cannot be undone: a stale build is an error.
    pub(crate) fn open_current(&self, path: &Path) -> Result<Candidate> {
        if path.is_dir()
            && let Some(why) = staleness(path, &self.find_build(path)?)
        {
            return Err(build_first(path, why));
        }
        self.open(path)
    }

    async fn download(&self, source: &str) -> Result<Fetched> {
        let shown = without_secrets(source);
        self.emit(Event::Step(format!("Fetching {shown}")));
        let progress = |sent, total: Option<u64>| {
            let total = total.unwrap_or(0);
            self.emit(Event::Sending { sent, total });
        };
        let download = Download {
            most_bytes: PluginFile::MAX_BYTES,
            progress: &progress,
        };
        let downloaded = match source.split_once("://").unwrap_or(("oci", source)) {
            ("oci", reference) => download.oci(reference, self.environment()).await,
            ("https" | "http", _) => download.web(source).await,
            _ => Err("only https:// and oci:// are understood".into()),
        };
        let bytes = downloaded.map_err(|why| {
            let why: String = why.chars().take(500).collect();
            Error::invalid(
                format!("cannot fetch {shown}: {}", text::printable(&why)),
                "check the address and your network; \
                 for a private registry, run `docker login` first",
            )
        })?;
        Ok(Fetched { bytes, shown })
    }

    /// Never builds it, since a build runs the project's code outside the sandbox.
    fn find_build(&self, folder: &Path) -> Result<PathBuf> {
        let builds = builds_in(folder, self.environment().var("CARGO_TARGET_DIR"));
        let newest = builds.into_iter().max_by_key(|file| modified(file));
        newest.ok_or_else(|| {
            build_first(
                folder,
                format!("{} holds no built plugin", folder.display()),
            )
        })
    }
}

/// Why the `build` of a project may not be of its present sources.
fn staleness(folder: &Path, build: &Path) -> Option<String> {
    let newer = sources_in(folder).find(|file| modified(file) > modified(build))?;
    let newer = text::printable(&newer.to_string_lossy());
    let command = build_command(folder);
    Some(format!("{newer} has changed since the last `{command}`"))
}

fn build_first(folder: &Path, why: String) -> Error {
    let command = build_command(folder);
    Error::invalid(
        why,
        format!("run `{command}` in it first, or name the .wasm file"),
    )
}

fn build_command(folder: &Path) -> &'static str {
    if folder.join("build.py").exists() {
        "python3 build.py"
    } else {
        "cargo build --release"
    }
}

struct Fetched {
    bytes: Vec<u8>,
    /// Where it came from, with no secret in it.
    shown: String,
}

impl Fetched {
    fn into_candidate(self) -> Result<Candidate> {
        let Self { bytes, shown } = self;
        let file = PluginFile::new(bytes).map_err(|cause| not_a_plugin(&shown, &cause))?;
        let info = PluginInfo {
            source: Some(shown),
            ..PluginInfo::of_file(&file)
        };
        Ok(Candidate {
            file,
            info,
            is_present: false,
            folder: None,
        })
    }

    fn from_file(file: &Path) -> Result<Self> {
        let bytes = read(file).map_err(|cause| {
            let path = text::printable(&file.to_string_lossy());
            Error::invalid(
                format!("cannot read {path}: {cause}"),
                "give a .wasm file, a plugin's folder, an https URL or oci://REGISTRY/NAME:TAG",
            )
        })?;
        let shown = text::printable(&file.file_name().unwrap_or_default().to_string_lossy());
        Ok(Self { bytes, shown })
    }
}

/// A folder that only has a cloud's name, such as one of task files, is no plugin's project.
fn is_local(path: &Path) -> bool {
    if !path.is_dir() {
        return path.exists();
    }
    let is_project = path.join("manifest.toml").exists() || path.join("Cargo.toml").exists();
    is_project || !builds_in(path, None).is_empty()
}

/// The `.wasm` files of a project. Among several, only those named after its plugin count.
fn builds_in(folder: &Path, cargo_target: Option<&str>) -> Vec<PathBuf> {
    let mut builds = Vec::new();
    for target in ["target"].into_iter().chain(cargo_target) {
        let target = folder.join(target).join("wasm32-wasip2");
        builds.extend(entries(target.join("release")));
        builds.extend(entries(target.join("debug")));
    }
    builds.extend(entries(folder.to_owned()));
    builds.retain(|file| has_extension(file, "wasm"));
    if builds.len() > 1
        && let Ok(source) = fs::read_to_string(folder.join("manifest.toml"))
        && let Ok(Manifest { name, .. }) = Manifest::parse(&source)
    {
        let crate_name = format!("aloft_plugin_{}", name.replace('-', "_"));
        builds.retain(|file| {
            let stem = file.file_stem().unwrap_or_default();
            stem == name.as_str() || stem == crate_name.as_str()
        });
    }
    builds
}

fn sources_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    entries(folder.join("src"))
        .chain(entries(folder.to_owned()))
        .filter(|file| has_extension(file, "rs") || has_extension(file, "py"))
        .chain([folder.join("manifest.toml")])
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found == extension)
}

fn modified(file: &Path) -> Option<SystemTime> {
    fs::metadata(file).and_then(|found| found.modified()).ok()
}

impl Candidate {
    /// Fails for an installed plugin that is broken.
    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        self.file.bytes().map_err(|why| {
            let error = unusable(&self.info.name, why);
            Error::new(
                ErrorKind::Local,
                error.message,
                error.hint.unwrap_or_default(),
            )
        })
    }
}

/// A file that is too big is read only far enough to tell.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(PluginFile::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// A registry's host, then a repository. A mistyped path must not become a request.
fn looks_like_reference(source: &str) -> bool {
    source.split_once('/').is_some_and(|(host, rest)| {
        host.starts_with(|c: char| c.is_ascii_alphanumeric())
            && host.contains(['.', ':'])
            && !Path::new(host).exists()
            && !rest.ends_with(".wasm")
    })
}

/// A URL's login and query may be secrets.
pub(crate) fn without_secrets(source: &str) -> String {
    let source = source.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = source.split_once("://") else {
        return text::printable(source);
    };
    let login_end = rest
        .split('/')
        .next()
        .and_then(|authority| authority.rfind('@'))
        .map_or(0, |at| at + 1);
    text::printable(&format!("{scheme}://{}", &rest[login_end..]))
}

fn parse_digest(given: &str) -> Result<String> {
    let lower = given.trim().to_ascii_lowercase();
    let digits = lower.strip_prefix("sha256:").unwrap_or(&lower);
    if digits.len() != 64 || !digits.bytes().all(|b| b.is_ascii_hexdigit()) {
        let message = format!("`{}` is not a SHA-256 digest", text::printable(given));
        return Err(Error::invalid(
            message,
            "give 64 hexadecimal digits, as `sha256sum` prints them",
        ));
    }
    Ok(digits.to_owned())
}

pub(crate) fn not_a_plugin(shown: &str, cause: &FileError) -> Error {
    let hint = match cause {
        FileError::Damaged(_) => "download or build it again",
        FileError::OtherContract(_) => {
            "get a build of the plugin for this aloft, or the aloft that it was built for"
        }
        FileError::NotWasm => {
            "check that the address gives the .wasm file itself, not a page or a container image"
        }
        FileError::TooBig => "build it for release, without debug information",
        _ => "tell its authors; `aloft plugin new` writes a project that builds a valid plugin",
    };
    Error::invalid(
        format!("{shown} is not a plugin that aloft can use: {cause}"),
        hint,
    )
}
