//! Closed sets of words. Records, blocks and SQL all hold the word itself, never a number.

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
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
    };
}

words! {
    /// What a thread was doing.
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
