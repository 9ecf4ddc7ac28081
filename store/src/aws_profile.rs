//! Takes credentials, region and endpoint from AWS's shared files, which `object_store` does not read.
//!
//! As in AWS's tools, a variable wins over the profile, and `default` serves when no profile is named. A profile
//! that is named and cannot be used is an error, never a reason to act as the machine's own role.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::credential_process::CredentialProcessProvider;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_types::service_config::ServiceConfigKey;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use tokio::sync::Mutex;

const RENEW_BEFORE: Duration = Duration::from_secs(300);
/// A profile with one of these has a person sign in through the AWS CLI, which then holds the session.
const SIGN_IN_SETTINGS: [&str; 4] = ["sso_session", "sso_start_url", "login_session", "mfa_serial"];
const ASK_THE_CLI: &str = "aws configure export-credentials --format process";

pub(crate) async fn apply(mut s3: AmazonS3Builder) -> Result<AmazonS3Builder, String> {
    let has = |s3: &AmazonS3Builder, keys: &[Key]| keys.iter().any(|key| s3.get_config_value(key).is_some());
    let named = std::env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty());
    let is_unsigned = s3.get_config_value(&Key::SkipSignature).is_some_and(|skip| skip == "true");
    let has_keys = is_unsigned || has(&s3, &[Key::AccessKeyId, Key::SecretAccessKey]);
    let has_role =
        has(&s3, &[Key::WebIdentityTokenFile, Key::ContainerCredentialsRelativeUri, Key::ContainerCredentialsFullUri]);
    if named.is_none() && (has_keys || has_role) {
        return Ok(s3);
    }
    let name = named.as_deref().unwrap_or("default");
    let wrong = |cause: &str| format!("the AWS profile {name:?} {cause}");
    let (files, variables, paths) = Default::default();
    let profiles = aws_config::profile::load(&files, &variables, &paths, Some(name.to_owned().into())).await;
    let profiles = profiles.map_err(|error| wrong(&format!("cannot be read: {}", with_causes(&error))))?;
    let Some(profile) = profiles.get_profile(name) else {
        return if named.is_some() { Err(wrong("is not in AWS's config or credentials file")) } else { Ok(s3) };
    };

    let region = s3.get_config_value(&Key::Region).or(profile.get("region").map(String::from));
    let region = Region::new(region.unwrap_or_else(|| "us-east-1".into()));
    s3 = s3.with_region(region.as_ref());
    let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    if !has(&s3, &[Key::Endpoint, Key::S3Endpoint]) {
        let loader = aws_config::defaults(BehaviorVersion::latest()).profile_name(name).http_client(http.clone());
        if let Some(endpoint) = s3_endpoint(&loader.region(region.clone()).no_credentials().load().await) {
            s3 = if endpoint.starts_with("http://") { s3.with_allow_http(true) } else { s3 }.with_endpoint(endpoint);
        }
    }
    if has_keys {
        return Ok(s3);
    }

    let (source, advice) = if needs_sign_in(&profiles, name) {
        let cli = CredentialProcessProvider::new(ASK_THE_CLI.into());
        (SharedCredentialsProvider::new(cli), "; it needs the AWS CLI, version 2, and a session that is signed in")
    } else {
        let config = ProviderConfig::without_region().with_region(Some(region)).with_http_client(http);
        let files = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name).build();
        (SharedCredentialsProvider::new(files), "")
    };
    match source.provide_credentials().await {
        Ok(first) => Ok(s3.with_credentials(Arc::new(Renewing { source, current: Mutex::new(first) }))),
        Err(CredentialsError::CredentialsNotLoaded(_)) if named.is_none() || has_role => Ok(s3),
        Err(error) => Err(wrong(&format!("gives no credentials: {}{advice}", with_causes(&error)))),
    }
}

fn s3_endpoint(config: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    let own = config.service_config().zip(key.ok()).and_then(|(services, key)| services.load_config(key));
    own.or(config.endpoint_url().map(String::from))
}

fn needs_sign_in(profiles: &ProfileSet, name: &str) -> bool {
    let sources = std::iter::successors(profiles.get_profile(name), |profile| {
        profiles.get_profile(profile.get("source_profile")?)
    });
    // The sources may form a loop.
    let mut sources = sources.take(profiles.profiles().count());
    sources.any(|profile| SIGN_IN_SETTINGS.iter().any(|setting| profile.get(setting).is_some()))
}

/// The SDK's errors say what went wrong only in their sources.
fn with_causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[derive(Debug)]
struct Renewing {
    source: SharedCredentialsProvider,
    current: Mutex<Credentials>,
}

#[async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if current.expiry().is_some_and(|expiry| expiry <= SystemTime::now() + RENEW_BEFORE) {
            *current = self.source.provide_credentials().await.map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: format!("cannot renew the AWS profile's credentials: {}", with_causes(&error)).into(),
            })?;
        }
        Ok(Arc::new(AwsCredential {
            key_id: current.access_key_id().into(),
            secret_key: current.secret_access_key().into(),
            token: current.session_token().map(String::from),
        }))
    }
}
