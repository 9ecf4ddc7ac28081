//! Options of a table function, which are written like a selector.

use tepui_schemas::{Matcher, Selector};

/// Each name and its value.
pub(crate) fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let settings = Selector::parse(text).map_err(|cause| cause.to_string())?;
    if settings.has_times() {
        return Err("from and to belong in the selector".into());
    }
    let pair = |setting: &Matcher| {
        let name = setting.key().to_string();
        let value = setting.equals().ok_or_else(|| format!("write the option {name} with ="))?;
        Ok((name, value.into()))
    };
    settings.matchers().iter().map(pair).collect()
}
