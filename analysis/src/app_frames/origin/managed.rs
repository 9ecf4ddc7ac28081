//! Frames of the JVM and .NET: `com.shop.Cart.add`, `System.Linq!System.Linq.Enumerable.Sum(int32)`.

use super::{Author, DOTNET, JDK, Language, Origin, first_parts, prefixes};
use crate::app_frames::known::managed as known;

const DEFAULT_PACKAGE: &str = "(default package)";

pub(super) fn origin(name: &str, file: &str) -> Option<Origin> {
    let qualified = name.split(['(', '<', '[']).next()?;
    let is_compiled_copy = [".part.", ".isra.", ".constprop.", ".cold", ".lto_priv", ".llvm."];
    if qualified.contains("::")
        || qualified.contains([' ', '@'])
        || is_compiled_copy.iter().any(|mark| qualified.contains(mark) && !qualified.contains(char::is_uppercase))
        || super::native::shared_object(file).is_some()
    {
        return None;
    }
    // Before the `!` stands the assembly or, from Pyroscope's client, the namespace.
    let qualified = match qualified.split_once('!') {
        Some((_, rest)) if rest.matches('.').count() > 1 => rest,
        _ => qualified,
    };
    let qualified = qualified.replace(['/', '!'], ".");
    if !qualified.contains('.') {
        return None;
    }
    let package = package(&qualified);
    let relocated = || known::RELOCATIONS.iter().find_map(|mark| listed(qualified.split_once(mark)?.1));
    let (library, author) = listed(&qualified).or_else(relocated).unwrap_or((unlisted(package), Author::Unlisted));
    // `Module._load` may be any language's.
    let mut from_end = qualified.rsplit('.').skip(1);
    let is_method =
        from_end.next().is_some_and(|class| class.starts_with(char::is_uppercase)) && from_end.next().is_some();
    Some(Origin::new(package, library, author, if is_method { Language::Managed } else { Language::Other }))
}

/// Java's packages end at the first capital. Where that tells nothing, the last two parts are a class and a method.
fn package(qualified: &str) -> &str {
    let is_class = |part: &str| (part.starts_with(char::is_uppercase) && part != "HdrHistogram") || part.contains('$');
    let parts = qualified.split('.').count();
    let count = match qualified.split('.').position(is_class) {
        Some(0) if qualified.split('.').next().is_some_and(|first| first.contains('$')) => 0,
        // .NET's `Cart..ctor` has one dot more.
        Some(0) | None => parts.saturating_sub(2 + usize::from(qualified.contains(".."))),
        Some(class) => class,
    };
    if count == 0 { DEFAULT_PACKAGE } else { first_parts(qualified, '.', count) }
}

fn listed(qualified: &str) -> Option<(&str, Author)> {
    let deeper = |prefix: &str, more: usize| {
        let library = first_parts(qualified, '.', prefix.split('.').count() + more);
        // A class that stands directly in the publisher's package names no library.
        let package = package(qualified);
        if package != DEFAULT_PACKAGE && package.len() < library.len() { package } else { library }
    };
    prefixes(qualified, '.').find_map(|prefix| match prefix {
        _ if known::JDK.contains(prefix) => Some((JDK, Author::Runtime)),
        _ if known::DOTNET.contains(prefix) || prefix.starts_with("Interop+") => Some((DOTNET, Author::Runtime)),
        _ if known::ANDROID.contains(prefix) => Some(("Android", Author::Runtime)),
        _ if known::LIBRARIES.contains(prefix) => Some((prefix, Author::Library)),
        _ if known::PUBLISHERS.contains(prefix) => Some((deeper(prefix, 1), Author::Library)),
        _ if known::FORGES.contains(prefix) => Some((deeper(prefix, 2), Author::Library)),
        _ => known::LANGUAGES.iter().find(|(package, _)| *package == prefix).map(|&(_, name)| (name, Author::Runtime)),
    })
}

/// A reversed domain and a project, as `com.acme.shop`, or else the outermost package.
fn unlisted(package: &str) -> &str {
    let is_domain = first_parts(package, '.', 1).len() <= 3 && package.starts_with(char::is_lowercase);
    first_parts(package, '.', if is_domain { 3 } else { 1 })
}
