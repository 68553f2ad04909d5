//! The variables, files, programs, HTTP and hashes that reqsign works with.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use aloft_provider::text;
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use ring::{digest, hmac};

use crate::client::describe;
use crate::gateway::INTENDED_HOST;
use crate::scheme::Surroundings;

/// Long enough for a program that asks for a code or opens a browser.
const PROGRAM_PATIENCE: Duration = Duration::from_secs(120);

pub fn context(surroundings: Surroundings) -> Context {
    let environment = &surroundings.environment;
    let set = environment.variables().clone().into_iter().filter(|(_, value)| !value.is_empty());
    let variables = StaticEnv { home_dir: environment.home(), envs: set.collect() };
    let io = Io(surroundings);
    Context::new()
        .with_env(variables)
        .with_file_read(io.clone())
        .with_http_send(io.clone())
        .with_command_execute(io)
        .with_crypto(Ring)
}

#[derive(Clone)]
struct Io(Surroundings);

impl fmt::Debug for Io {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Io")
    }
}

impl FileRead for Io {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        text::decode(&std::fs::read(path)?).map(String::into_bytes).map_err(Error::config_invalid)
    }
}

impl HttpSend for Io {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let failed = |error: reqwest::Error| Error::unexpected(describe(&error)).set_retryable(true);
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        if let Some(endpoint) = &self.0.endpoint {
            let intended = request.url().clone();
            request.headers_mut().insert(INTENDED_HOST, intended.host_str().unwrap_or_default().parse()?);
            *request.url_mut() = endpoint.redirect(&intended);
        }
        let client = self.0.clients.for_url(request.url()).map_err(Error::unexpected)?;
        let reply = client.execute(request).await.map_err(failed)?;
        let mut response = http::Response::new(Bytes::new());
        (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
        *response.body_mut() = reply.bytes().await.map_err(failed)?;
        Ok(response)
    }
}

impl CommandExecute for Io {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(args).env_clear().envs(self.0.environment.variables()).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PROGRAM_PATIENCE, command.output())
            .await
            .map_err(|_| Error::unexpected(format!("`{program}` did not finish")))?
            .map_err(|cause| Error::config_invalid(format!("cannot run `{program}`: {cause}")))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

#[derive(Debug)]
struct Ring;

fn sized<const BYTES: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; BYTES]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

impl CryptoProvider for Ring {
    /// Names the files of the SSO cache.
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
