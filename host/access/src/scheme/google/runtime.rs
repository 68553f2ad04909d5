//! The requests, files, programs and signatures that fetching a Google token may need.

use std::fmt;
use std::io;
use std::process::{Output, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aloft_provider::text;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, StaticEnv};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::Value;
use sha2::Digest;
use url::{Host, Url};

use super::METADATA_HOST;
use super::login::{may_use_metadata, refused};
use crate::Failure;
use crate::client::describe;
use crate::origin::{is_link_local, is_loopback};
use crate::scheme::Surroundings;

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Runtime {
    surroundings: Surroundings,
    /// reqsign drops the cause of a failed request, which tells a bad login from a bad moment.
    failure: Arc<Mutex<Option<Failure>>>,
}

impl Runtime {
    pub fn new(surroundings: Surroundings) -> Self {
        Self { surroundings, failure: Arc::default() }
    }

    pub fn context(&self) -> Context {
        let environment = &self.surroundings.environment;
        Context::new()
            .with_env(StaticEnv {
                home_dir: environment.home(),
                envs: environment.variables().clone().into_iter().collect(),
            })
            .with_http_send(self.clone())
            .with_file_read(self.clone())
            .with_command_execute(self.clone())
            .with_crypto(self.clone())
    }

    pub fn last_failure(&self) -> Option<Failure> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub async fn run(&self, program: &str, arguments: &[&str]) -> io::Result<Output> {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env_clear().envs(self.surroundings.environment.variables());
        tokio::time::timeout(PROGRAM_TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await?
    }

    /// Any status but success is a failure.
    pub async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Failure> {
        let mut request = reqwest::Request::try_from(request).map_err(|cause| refused(&describe(&cause)))?;
        let host = request.url().host_str().unwrap_or_default().to_owned();
        if let Some(moved) = self.redirect(request.url())? {
            *request.url_mut() = moved;
            request.headers_mut().extend(
                host.parse().ok().map(|host| (http::HeaderName::from_static(crate::gateway::INTENDED_HOST), host)),
            );
        }
        let unreachable =
            |cause: reqwest::Error| Failure::NotSent(format!("cannot get a token from {host}: {}", describe(&cause)));
        let client = self.surroundings.clients.for_url(request.url()).map_err(Failure::NotSent)?;
        let reply = client.execute(request).await.map_err(unreachable)?;
        let (status, body) = (reply.status(), reply.bytes().await.map_err(unreachable)?);
        if status.is_success() {
            return Ok(http::Response::new(body));
        }
        // Only the code is quoted, since a description may repeat what was sent.
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = reply["error"].as_str().or(reply["error"]["status"].as_str()).unwrap_or_default();
        let why =
            format!("{host} gave no token ({})", format!("HTTP {} {}", status.as_u16(), text::printable(code)).trim());
        Err(if status.is_server_error() || status == 429 { Failure::NotSent(why) } else { refused(&why) })
    }

    /// Fails for an address that must not be asked.
    fn redirect(&self, url: &Url) -> Result<Option<Url>, Failure> {
        let (is_metadata, is_google) = match url.host() {
            Some(Host::Ipv4(address)) => (is_link_local(address.into()), false),
            Some(Host::Ipv6(address)) => (is_link_local(address.into()), false),
            Some(Host::Domain(name)) => {
                (name == METADATA_HOST, name.ends_with(".googleapis.com") || name == "accounts.google.com")
            }
            None => (false, false),
        };
        let origin = url.origin().ascii_serialization();
        if is_metadata && !may_use_metadata(&self.surroundings) {
            let hint = "set `use_metadata: true` in the provider's `settings` to allow that";
            return Err(Failure::NoCredential(format!(
                "the Google login needs the metadata service at {origin}; {hint}"
            )));
        }
        if url.scheme() != "https" && !is_metadata && !is_loopback(url) {
            return Err(refused(&format!("the Google credentials file names {origin}, which is not https")));
        }
        Ok(self
            .surroundings
            .endpoint
            .as_ref()
            .filter(|_| is_metadata || is_google)
            .map(|endpoint| endpoint.redirect(url)))
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Runtime")
    }
}

impl HttpSend for Runtime {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        self.send(request).await.map_err(|failure| {
            let error = Error::unexpected(failure.message());
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(failure);
            error
        })
    }
}

impl FileRead for Runtime {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        tokio::fs::read(path).await.map_err(|cause| Error::config_invalid(format!("cannot read {path}: {cause}")))
    }
}

impl CommandExecute for Runtime {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> reqsign_core::Result<CommandOutput> {
        let output = self
            .run(program, arguments)
            .await
            .map_err(|cause| Error::unexpected(format!("cannot run {program}: {cause}")))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl CryptoProvider for Runtime {
    fn sha1(&self, _: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        Err(Error::config_invalid("no Google login uses SHA-1"))
    }

    fn hmac_sha1(&self, _: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        self.sha1(input)
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        Ok(sha2::Sha256::digest(input).into())
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        let tag = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key), input);
        Ok(std::array::from_fn(|at| tag.as_ref()[at]))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> reqsign_core::Result<Vec<u8>> {
        let invalid = || Error::credential_invalid("the service account's `private_key` is not an RSA key");
        let encoded: String =
            String::from_utf8_lossy(pem).lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
        let der = STANDARD.decode(encoded).map_err(|_| invalid())?;
        let key = RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)).map_err(|_| invalid())?;
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message, &mut signature)
            .map_err(|_| invalid())?;
        Ok(signature)
    }
}
