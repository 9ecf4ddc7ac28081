//! Opens a bucket of S3 or Google Cloud Storage, or a container of Azure Blob Storage, from its URL and the
//! provider's usual variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};

use crate::aws_profile;

pub(crate) type OpenError = Box<dyn std::error::Error + Send + Sync>;

const RETRIES: usize = 5;
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const AZURE_DOMAINS: [&str; 2] = [".blob.core.windows.net", ".dfs.core.windows.net"];

pub(crate) struct Bucket {
    pub(crate) store: Arc<dyn ObjectStore>,
    /// The bucket and prefix, as DuckDB spells them.
    pub(crate) root: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Provider<'a> {
    S3,
    Google,
    /// The account is left to the variables unless the URL names it.
    Azure {
        account: Option<&'a str>,
    },
}

#[derive(Debug)]
struct Address<'a> {
    provider: Provider<'a>,
    bucket: &'a str,
    prefix: &'a str,
}

impl<'a> Address<'a> {
    fn parse(scheme: &str, rest: &'a str) -> Result<Self, String> {
        let split = |path: &'a str| path.split_once('/').unwrap_or((path, ""));
        let (host, path) = split(rest.trim_end_matches('/'));
        let (container, domain) = host.rsplit_once('@').map_or((None, host), |(name, domain)| (Some(name), domain));
        let account = AZURE_DOMAINS.iter().find_map(|suffix| domain.strip_suffix(suffix));
        let is_azure = ["az", "azure", "abfs", "abfss", "adl"].contains(&scheme);
        let (provider, (bucket, prefix)) = match (scheme, account) {
            ("s3" | "s3a", _) => (Provider::S3, (host, path)),
            ("gs", _) => (Provider::Google, (host, path)),
            (_, Some(_)) if is_azure || scheme == "https" => {
                (Provider::Azure { account }, container.map_or(split(path), |name| (name, path)))
            }
            _ if is_azure && !host.contains(['.', '@']) => (Provider::Azure { account }, (host, path)),
            _ if is_azure => return Err("give az://CONTAINER/PREFIX, and set AZURE_STORAGE_ENDPOINT".into()),
            _ => return Err(format!("{scheme}:// is not supported; give a folder, s3://, gs:// or az://")),
        };
        if bucket.is_empty() {
            return Err("the URL names no bucket or container".into());
        }
        if matches!(provider, Provider::Azure { .. }) && rest.contains('?') {
            return Err("a SAS token goes in AZURE_STORAGE_SAS_TOKEN, not in the URL".into());
        }
        Ok(Self { provider, bucket, prefix })
    }

    fn root(&self) -> String {
        let start = match self.provider {
            Provider::S3 => "s3://".into(),
            Provider::Google => "gs://".into(),
            Provider::Azure { account: None } => "az://".into(),
            Provider::Azure { account: Some(account) } => format!("az://{account}.blob.core.windows.net/"),
        };
        format!("{start}{}/{}", self.bucket, self.prefix).trim_end_matches('/').into()
    }
}

/// `options` are `object_store`'s settings, such as `aws_endpoint`, and win over the variables.
pub(crate) async fn open(scheme: &str, rest: &str, options: &[(&str, &str)]) -> Result<Bucket, OpenError> {
    let address = Address::parse(scheme, rest)?;
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
    let whole: Box<dyn ObjectStore> = match address.provider {
        Provider::S3 => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(address.bucket).with_retry(retry);
            for (name, value) in options {
                builder = builder.with_config(name.parse()?, *value);
            }
            Box::new(aws_profile::apply(builder).await?.build()?)
        }
        Provider::Google => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(address.bucket).with_retry(retry);
            for (name, value) in options {
                builder = builder.with_config(name.parse()?, *value);
            }
            Box::new(builder.build()?)
        }
        Provider::Azure { account } => {
            let mut builder = azure_from_variables().with_container_name(address.bucket).with_retry(retry);
            for (name, value) in options.iter().copied().chain(account.map(|name| ("account_name", name))) {
                builder = builder.with_config(name.parse()?, value);
            }
            Box::new(builder.build()?)
        }
    };
    Ok(Bucket { store: Arc::new(PrefixStore::new(whole, Path::parse(address.prefix)?)), root: address.root() })
}

/// `object_store`'s variables, and where they leave a setting open, those of the Azure CLI.
fn azure_from_variables() -> MicrosoftAzureBuilder {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let mut settings = vec![
        (AzureConfigKey::AccountName, variable("AZURE_STORAGE_ACCOUNT")),
        (AzureConfigKey::AccessKey, variable("AZURE_STORAGE_KEY")),
    ];
    settings.extend(connection_settings(&variable("AZURE_STORAGE_CONNECTION_STRING")));
    let mut builder = MicrosoftAzureBuilder::from_env();
    for (key, value) in settings {
        if !value.is_empty() && builder.get_config_value(&key).is_none() {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

// DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=a2V5==;EndpointSuffix=core.windows.net
// BlobEndpoint=https://shop.blob.core.windows.net/;SharedAccessSignature=sv=2022-11-02&sig=c2ln
fn connection_settings(text: &str) -> Vec<(AzureConfigKey, String)> {
    let field = |name| text.split(';').find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='));
    let endpoint = field("BlobEndpoint");
    let account = field("AccountName").or_else(|| Some(endpoint?.split_once("://")?.1.split_once(".blob.")?.0));
    let in_cloud = || Some(format!("https://{}.blob.{}", account?, field("EndpointSuffix")?));
    let settings = [
        (AzureConfigKey::AccountName, account.map(String::from)),
        (AzureConfigKey::AccessKey, field("AccountKey").map(String::from)),
        (AzureConfigKey::SasKey, field("SharedAccessSignature").map(String::from)),
        (AzureConfigKey::Endpoint, endpoint.map(|url| url.trim_end_matches('/').into()).or_else(in_cloud)),
    ];
    settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

#[cfg(test)]
mod tests {
    use super::{Address, connection_settings};

    fn root(url: &str) -> Result<String, String> {
        let (scheme, rest) = url.split_once("://").unwrap();
        Address::parse(scheme, rest).map(|address| address.root())
    }

    #[test]
    fn each_spelling_names_its_bucket_and_prefix_or_is_refused() {
        let qualified = "az://shop.blob.core.windows.net/data/a/b";
        for (url, want) in [
            ("s3://data/a b?/", "s3://data/a b?"),
            ("s3a://data", "s3://data"),
            ("gs://data.example.com/a", "gs://data.example.com/a"),
            ("azure://data/a/b", "az://data/a/b"),
            ("abfss://data@shop.dfs.core.windows.net/a/b", qualified),
            ("https://shop.blob.core.windows.net/data/a/b", qualified),
            (qualified, qualified),
        ] {
            assert_eq!(root(url).as_deref(), Ok(want));
        }
        for (url, cause) in [
            ("gs:///a", "no bucket"),
            ("https://shop.blob.core.windows.net", "no bucket"),
            ("https://shop.blob.core.windows.net/data?sig=x", "AZURE_STORAGE_SAS_TOKEN"),
            ("abfss://data@example.com/a", "AZURE_STORAGE_ENDPOINT"),
            ("https://example.com/a", "not supported"),
        ] {
            assert!(root(url).unwrap_err().contains(cause), "{url}");
        }
    }

    #[test]
    fn a_connection_string_gives_the_account_its_secret_and_its_endpoint() {
        let values = |text| connection_settings(text).into_iter().map(|(_, value)| value).collect::<Vec<_>>();
        let with_key = "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=a2V5==;EndpointSuffix=core.example";
        assert_eq!(values(with_key), ["shop", "a2V5==", "https://shop.blob.core.example"]);
        let with_token = "BlobEndpoint=https://shop.blob.core.example/;SharedAccessSignature=sv=1&sig=x";
        assert_eq!(values(with_token), ["shop", "sv=1&sig=x", "https://shop.blob.core.example"]);
    }
}
