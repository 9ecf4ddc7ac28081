//! Closed sets of words. Records, blocks and SQL all hold the word itself, never a number.

/// Declares an enum whose variants are words. It orders them as they are written, and is a [`Cell`](crate::rows::Cell).
/// The crate that uses it must depend on `serde`.
#[macro_export]
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            pub fn parse(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl $crate::rows::Cell for $name {
            fn data_type() -> $crate::rows::DataType {
                $crate::rows::DataType::Utf8
            }

            fn typescript() -> String {
                [$(concat!('"', $word, '"')),+].join(" | ")
            }

            fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> $crate::rows::ArrayRef {
                $crate::rows::text_cells(cells.map(|cell| Some(cell?.as_str())))
            }

            fn to_json(&self) -> $crate::rows::JsonValue {
                self.as_str().into()
            }

            fn from_json(value: $crate::rows::JsonValue) -> Option<Self> {
                Self::parse(value.as_str()?)
            }
        }
    };
}

words! {
    /// What a thread was doing.
    #[derive(Default)]
    ThreadState {
        Runnable = "runnable",
        /// Entering a monitor.
        Blocked = "blocked",
        Waiting = "waiting",
        TimedWaiting = "timed_waiting",
        #[default]
        Unknown = "unknown",
    }
}

words! {
    /// How the values of successive profiles of one process relate.
    #[derive(Default)]
    Temporality {
        /// Each profile covers its own stretch of time, so values add up.
        #[default]
        Delta = "delta",
        /// Each profile counts from the start of the process.
        Cumulative = "cumulative",
        /// Each profile is a reading at one instant.
        Gauge = "gauge",
    }
}

words! {
    /// The kind of code in a frame, where the source marks it.
    #[derive(Default)]
    FrameKind {
        #[default]
        Unmarked = "",
        Kernel = "kernel",
        Native = "native",
        Jit = "jit",
        Inlined = "inlined",
        Interpreted = "interpreted",
    }
}

words! {
    /// How much a binary's symbols say, from least to most.
    SymbolDetail {
        /// Only the functions that it exports, which is all that stripping leaves.
        Exported = "exported",
        Names = "names",
        /// Also files, lines and inlined calls.
        Lines = "lines",
    }
}
