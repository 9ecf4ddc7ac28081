//! Where each tenant's files are, and how many tenants a store takes.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tepui_schemas::Tenant;

/// Every snapshot and checkpoint has a little of each.
pub const MAX_TENANTS: usize = 1_000;
pub(crate) const TENANTS: &str = "tenants";
const OVERFLOW: &str = "_overflow";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Under the 255 bytes that file systems allow in a name.
const MAX_FOLDER_BYTES: usize = 200;

/// Its `rejects` keep the records of tenants past [`MAX_TENANTS`]. It does not count as one of them.
pub fn overflow_tenant() -> Tenant {
    OVERFLOW.parse().unwrap_or_default()
}

/// Empty, or ends with a slash. Some file systems ignore case, so a name with capitals also gets its hash.
pub(crate) fn prefix(tenant: &Tenant) -> String {
    if tenant.is_default() {
        return String::new();
    }
    let mut folder = utf8_percent_encode(tenant.as_str(), ESCAPED).to_string();
    if folder.len() > MAX_FOLDER_BYTES || tenant.as_str().contains(|letter: char| letter.is_ascii_uppercase()) {
        folder.retain(|character| character != '%');
        folder.truncate(MAX_FOLDER_BYTES);
        folder = format!("{folder}={}", crate::block::checksum(tenant.as_str().as_bytes()));
    }
    format!("{TENANTS}/{folder}/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_tenants_share_a_folder_even_where_case_is_ignored() {
        let of = |name: &str| prefix(&name.parse().unwrap()).to_lowercase();
        assert_eq!([of("default"), of("shop"), of("a*")], ["", "tenants/shop/", "tenants/a%2a/"]);
        assert_ne!(of("Shop"), of("shop"));
        assert_ne!(of("Shop"), of("SHOP"));
        assert!(of(&"*".repeat(150)).len() < 255);
    }
}
