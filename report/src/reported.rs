//! A finding as reports store it and webhooks send it.

use tepui_analysis::findings::{Finding, Kind, Urgency};
use tepui_render::findings::title;
use tepui_schemas::row;

row! {
    /// The fields from `urgency` on are absent from runs that format version 1 stored.
    pub struct ReportedFinding {
        pub kind: Kind,
        /// Empty for a finding about the report as a whole.
        pub service: String,
        /// The function, lock, class or check.
        pub name: String,
        pub text: String,
        /// What else sets it apart from a finding of the same name, such as the release.
        pub scope: String,
        /// False once an earlier run of the same schedule has announced it, and it has not changed for the worse.
        pub is_new: bool,
        #[serde(default)]
        pub urgency: Option<Urgency>,
        #[serde(default = "yes")]
        pub ongoing: bool,
        #[serde(default)]
        pub site: Option<String>,
        #[serde(default)]
        pub advice: Option<String>,
        #[serde(default)]
        pub evidence: String,
        #[serde(default)]
        pub processes: Vec<String>,
        #[serde(default)]
        pub size: Option<f64>,
    }
}

fn yes() -> bool {
    true
}

impl From<&Finding> for ReportedFinding {
    fn from(finding: &Finding) -> Self {
        let Finding {
            kind, service, name, text, scope, urgency, ongoing, site, advice, evidence, processes, size, ..
        } = finding.clone();
        let name = name.unwrap_or_default();
        Self {
            kind,
            service,
            name,
            text,
            scope,
            is_new: true,
            urgency,
            ongoing,
            site,
            advice,
            evidence,
            processes,
            size,
        }
    }
}

impl ReportedFinding {
    /// `Regression in checkout (known)`
    pub fn label(&self) -> String {
        let remark = match (self.ongoing, self.is_new) {
            (false, _) => " (ended)",
            (true, false) => " (known)",
            (true, true) => "",
        };
        title(self.kind, &self.service) + remark
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.kind, &self.service, &self.name, &self.scope) == (other.kind, &other.service, &other.name, &other.scope)
    }
}
