//! Tells a service's own code from runtime and library code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tepui_schemas::{Frame, FrameKind, Stack};

#[rustfmt::skip]
const LIBRARY_PREFIXES: &[&str] = &[
    // JVM runtimes and languages
    "java.", "javax.", "jakarta.", "jdk.", "sun.", "com.sun.", "jrockit.", "com.ibm.", "openj9.", "scala.", "kotlin.",
    "kotlinx.", "groovy.", "org.codehaus.", "clojure.",
    // JVM servers, frameworks and drivers
    "akka.", "ch.qos.", "com.bea.", "com.fasterxml.", "com.google.", "com.microsoft.sqlserver.", "com.mongodb.",
    "com.mysql.", "com.oracle.", "com.zaxxer.", "io.grpc.", "io.lettuce.", "io.micrometer.", "io.netty.",
    "io.opentelemetry.", "io.quarkus.", "io.reactivex.", "io.undertow.", "io.vertx.", "net.bytebuddy.", "net.sf.cglib.",
    "okhttp3.", "okio.", "oracle.", "org.apache.", "org.eclipse.", "org.glassfish.", "org.hibernate.", "org.jboss.",
    "org.junit.", "org.postgresql.", "org.slf4j.", "org.springframework.", "org.xnio.", "reactor.", "redis.clients.",
    "software.amazon.", "weblogic.",
    // .NET
    "System.", "Microsoft.", "Interop", "Newtonsoft.",
    // Go
    "bufio.", "bytes.", "compress/", "context.", "crypto/", "database/sql", "encoding/", "fmt.", "golang.org/",
    "google.golang.org/", "internal/", "io.(", "io.Copy", "io.Read", "math.", "math/", "net.(", "net/", "os.", "os/",
    "reflect.", "regexp.", "runtime.", "runtime/", "sort.", "strconv.", "strings.", "sync.", "sync/", "syscall.",
    "testing.", "time.",
    // C, C++ and Rust, and frames with no name
    "__", "_dl_", "_int_", "_start", "pthread_", "start_thread", "futex_", "epoll_", "std::", "core::", "alloc::",
    "<std::", "<core::", "<alloc::", "tokio::", "[", "0x",
];

/// For languages whose function names carry no package.
const LIBRARY_PATHS: &[&str] =
    &["/lib/python", "site-packages/", "dist-packages/", "node_modules/", "node:", "<frozen "];

/// Name prefixes that change the built-in judgement. The longest one that fits decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prefixes {
    pub app: Vec<String>,
    pub library: Vec<String>,
}

/// [`Prefixes`] by service. Those under `*` hold for every service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AppFrames(pub BTreeMap<String, Prefixes>);

impl AppFrames {
    pub(crate) fn is_app(&self, service: &str, frame: &Frame) -> bool {
        let name = frame.name();
        let rules = ["*", service].into_iter().filter_map(|service| self.0.get(service)).flat_map(|prefixes| {
            let library = prefixes.library.iter().map(|prefix| (prefix, false));
            library.chain(prefixes.app.iter().map(|prefix| (prefix, true)))
        });
        let longest = rules.filter(|(prefix, _)| name.starts_with(*prefix)).max_by_key(|(prefix, _)| prefix.len());
        longest.map_or_else(|| !is_known_library(frame), |(_, is_app)| is_app)
    }

    /// The frame nearest the leaf that is the service's own.
    pub(crate) fn app_frame<'a>(&self, service: &str, stack: &'a Stack) -> Option<&'a Frame> {
        stack.frames().iter().rfind(|frame| self.is_app(service, frame))
    }
}

fn is_known_library(frame: &Frame) -> bool {
    frame.kind() == FrameKind::Kernel
        || LIBRARY_PREFIXES.iter().any(|prefix| frame.name().starts_with(prefix))
        || LIBRARY_PATHS.iter().any(|path| frame.file().contains(path) || frame.name().contains(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_can_claim_or_disown_a_prefix() {
        let stack = Stack::from_names(["com.shop.Cart.add", "com.shop.util.Retry.run", "org.apache.kafka.Log.append"]);
        let rules = AppFrames(BTreeMap::from([
            ("*".into(), Prefixes { library: vec!["com.shop.util.".into()], ..Prefixes::default() }),
            ("broker".into(), Prefixes { app: vec!["org.apache.kafka.".into()], ..Prefixes::default() }),
        ]));
        let app = |rules: &AppFrames, service| rules.app_frame(service, &stack).unwrap().name().to_owned();
        assert_eq!(app(&AppFrames::default(), "shop"), "com.shop.util.Retry.run");
        assert_eq!(app(&rules, "shop"), "com.shop.Cart.add");
        assert_eq!(app(&rules, "broker"), "org.apache.kafka.Log.append");
    }
}
