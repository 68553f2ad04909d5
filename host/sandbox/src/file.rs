//! Reads what a `.wasm` says about itself, without compiling or running it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use aloft_provider::{Manifest, PriceTable, text};
use sha2::{Digest, Sha256};
use wasmparser::{Chunk, Parser, Payload};

const MANIFEST_SECTION: &str = "aloft:manifest";
const PRICES_SECTION: &str = "aloft:prices";
const PROVISION_EXPORT: &str = "aloft:provider/provision@";
const CONTRACT_LINE: &str = "0.1.";

#[derive(Debug, PartialEq)]
pub enum FileError {
    TooBig,
    NotWasm,
    NotComponent,
    Damaged(String),
    NotPlugin,
    OtherContract(String),
    NoManifest,
    BadManifest(String),
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooBig => write!(f, "it is over {} MiB", PluginFile::MAX_BYTES >> 20),
            Self::NotWasm => write!(f, "it is not a WebAssembly component"),
            Self::NotComponent => {
                write!(f, "it is a core WebAssembly module, not a component (build for wasm32-wasip2)")
            }
            Self::Damaged(cause) => write!(f, "it is cut short or damaged ({cause})"),
            Self::NotPlugin => write!(f, "it is a component, but does not export the aloft:provider contract"),
            Self::OtherContract(version) => {
                write!(f, "it is for contract version {version}, and this aloft speaks {CONTRACT_LINE}x")
            }
            Self::NoManifest => write!(f, "it has no manifest (a custom section named {MANIFEST_SECTION})"),
            Self::BadManifest(cause) => write!(f, "its manifest is not valid: {cause}"),
        }
    }
}

impl std::error::Error for FileError {}

pub struct PluginFile {
    pub manifest: Manifest,
    bytes: Cow<'static, [u8]>,
    digest: Cow<'static, str>,
    prices: Option<Range<usize>>,
}

impl PluginFile {
    pub const MAX_BYTES: usize = 64 << 20;

    pub fn new(bytes: Vec<u8>) -> Result<Self, FileError> {
        let digest = hex::encode(Sha256::digest(&bytes));
        Self::read(bytes.into(), digest.into())
    }

    /// For a file inside this program, whose digest was computed when it was built.
    pub fn embedded(bytes: &'static [u8], digest: &'static str) -> Result<Self, FileError> {
        Self::read(bytes.into(), digest.into())
    }

    fn read(bytes: Cow<'static, [u8]>, digest: Cow<'static, str>) -> Result<Self, FileError> {
        match &*bytes {
            bytes if bytes.len() > Self::MAX_BYTES => return Err(FileError::TooBig),
            bytes if Parser::is_core_wasm(bytes) => return Err(FileError::NotComponent),
            bytes if !bytes.starts_with(b"\0asm") => return Err(FileError::NotWasm),
            _ => {}
        }
        let found = scan(&bytes).map_err(|cause| FileError::Damaged(text::printable(cause.message())))?;
        if found.needs_bytes > bytes.len() {
            return Err(FileError::Damaged("it ends inside a module".into()));
        }
        match found.contract {
            None => return Err(FileError::NotPlugin),
            Some(version) if !version.starts_with(CONTRACT_LINE) => return Err(FileError::OtherContract(version)),
            Some(_) => {}
        }
        let source =
            text::decode(&bytes[found.manifest.ok_or(FileError::NoManifest)?]).map_err(FileError::BadManifest)?;
        let manifest = Manifest::parse(&source).map_err(FileError::BadManifest)?;
        Ok(Self { manifest, bytes, digest, prices: found.prices })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// SHA-256, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn price_table(&self) -> Option<Result<PriceTable, String>> {
        self.prices.clone().map(|section| PriceTable::parse(&text::decode(&self.bytes[section])?))
    }
}

#[derive(Default)]
struct Found {
    manifest: Option<Range<usize>>,
    prices: Option<Range<usize>>,
    contract: Option<String>,
    /// Where the last module claims to end. The parser takes an early end of the file for the module's own.
    needs_bytes: usize,
}

/// Looks through the component and the modules inside it, where a compiler puts custom sections.
fn scan(bytes: &[u8]) -> wasmparser::Result<Found> {
    let mut found = Found::default();
    let mut parsers = vec![Parser::new(0)];
    let mut at = 0;
    while let Some(parser) = parsers.last_mut() {
        let Chunk::Parsed { consumed, payload } = parser.parse(bytes.get(at..).unwrap_or_default(), true)? else {
            break;
        };
        at += consumed;
        match payload {
            Payload::CodeSectionStart { size, .. } => {
                parser.skip_section();
                at += size as usize;
            }
            Payload::ModuleSection { parser, unchecked_range }
            | Payload::ComponentSection { parser, unchecked_range } => {
                found.needs_bytes = found.needs_bytes.max(unchecked_range.end);
                parsers.push(parser);
            }
            Payload::End(_) => drop(parsers.pop()),
            Payload::CustomSection(section) => {
                let range = at - section.data().len()..at;
                match section.name() {
                    MANIFEST_SECTION => found.manifest = Some(range),
                    PRICES_SECTION => found.prices = Some(range),
                    _ => {}
                }
            }
            Payload::ComponentExportSection(exports) if parsers.len() == 1 => {
                for export in exports {
                    if let Some(version) = export?.name.name.strip_prefix(PROVISION_EXPORT) {
                        found.contract = Some(text::printable(version));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(found)
}
