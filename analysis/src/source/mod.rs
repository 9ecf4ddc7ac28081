//! A function traced to its source: its lines with their samples, and the commits that may have made it slower.

mod rank;

use tepui_schemas::{Timestamp, row, words};

pub use self::rank::{Edit, Suspicion, Touch, VersionChange, Wrote};

words! {
    /// What a commit changed, as seen from the function that is blamed.
    Touched {
        Function = "function",
        Callee = "callee",
        Caller = "caller",
        /// A constant, a field or an inlined function that the function names.
        Used = "used",
        Library = "library",
    }
}

row! {
    pub struct RankedCommit {
        pub hash: String,
        pub subject: String,
        pub author: String,
        /// When it was written.
        pub date: Timestamp,
        /// From 0 to 1. It orders commits, and is no probability.
        pub score: f64,
        pub touched: Touched,
        /// One sentence.
        pub reason: String,
        pub file: String,
    }
}

words! {
    LineChange {
        Same = "same",
        Added = "added",
        Removed = "removed",
        /// A line of a sample that is outside the function's source, or that there is no source for.
        Unplaced = "unplaced",
    }
}

row! {
    /// A line of either side, or of both. The shares are of the side's whole, and NULL if the side has no such line or
    /// its profile has no lines.
    pub struct SourceLine {
        pub base_line: Option<u32>,
        pub line: Option<u32>,
        pub change: LineChange,
        pub text: String,
        pub base_self_share: Option<f64>,
        pub base_total_share: Option<f64>,
        pub self_share: Option<f64>,
        pub total_share: Option<f64>,
        /// The heaviest function that the line calls.
        pub callee: Option<String>,
    }
}

impl SourceLine {
    /// What its share with callees gained. Without a base, that is all of it.
    pub fn rise(&self) -> f64 {
        self.total_share.unwrap_or(0.0) - self.base_total_share.unwrap_or(0.0)
    }
}

row! {
    /// What a repository says of one function.
    #[derive(Default)]
    pub struct Trace {
        pub function: String,
        pub service: String,
        pub has_repository: bool,
        pub base_release: Option<String>,
        pub base_commit: Option<String>,
        pub head_release: Option<String>,
        pub head_commit: Option<String>,
        /// Within the repository.
        pub file: Option<String>,
        /// The head's lines, with those that only the base has between them, as in a diff.
        pub lines: Vec<SourceLine>,
        /// The likeliest first.
        pub commits: Vec<RankedCommit>,
        /// How many commits one side has and the other lacks. NULL if they were not searched.
        pub commits_searched: Option<usize>,
        /// Why there is no source, or there are no commits, if the repository could not answer.
        pub error: Option<String>,
        pub notes: Vec<String>,
    }
}

impl Trace {
    /// At most `count` lines that bear most of the rise, in their order.
    pub fn hottest(&self, count: usize) -> Vec<&SourceLine> {
        /// Less than this part of the hottest line's rise is noise.
        const LEAST_PART: f64 = 0.1;
        let least = LEAST_PART * self.lines.iter().map(SourceLine::rise).fold(0.0, f64::max);
        let is_hot = |line: &SourceLine| line.change != LineChange::Unplaced && line.rise() > least;
        let mut hot: Vec<(usize, &SourceLine)> = self.lines.iter().enumerate().filter(|it| is_hot(it.1)).collect();
        hot.sort_by(|a, b| b.1.rise().total_cmp(&a.1.rise()));
        hot.truncate(count);
        hot.sort_by_key(|(at, _)| *at);
        hot.into_iter().map(|(_, line)| line).collect()
    }

    /// The commits that a finding may name: the first, and those that the evidence cannot tell from it.
    pub fn likeliest(&self) -> &[RankedCommit] {
        const TIE: f64 = 0.05;
        let least = self.commits.first().map_or(0.0, |first| (first.score - TIE).max(rank::LEAST_LIKELY));
        &self.commits[..self.commits.partition_point(|commit| commit.score >= least)]
    }
}

/// As long as git would print it in a large repository.
pub fn short_hash(hash: &str) -> &str {
    hash.get(..9).unwrap_or(hash)
}
