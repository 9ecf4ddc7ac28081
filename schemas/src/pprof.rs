//! The parts of pprof's `profile.proto` that Tepui reads and writes. Names and other text are indexes into
//! [`Profile::strings`], whose first entry is empty.

/// The label that holds a sample's [`crate::ThreadState`].
pub const STATE_LABEL: &str = "thread.state";

/// Declares a protobuf message, with a constant for the number of each field. The reader of pprof files walks the large
/// messages by hand, for speed, and takes its numbers from those constants.
macro_rules! message {
    ($(#[$attribute:meta])* $name:ident {
        $($(#[$doc:meta])* $constant:ident = $number:tt, $field:ident: $type:ty as [$($kind:tt)+],)+
    }) => {
        $(#[$attribute])*
        #[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
        pub struct $name {
            $($(#[$doc])* #[prost($($kind)+, tag = $number)] pub $field: $type,)+
        }

        impl $name {
            $(pub const $constant: u64 = $number;)+
        }
    };
}

message! {
    Profile {
        SAMPLE_TYPES = 1, sample_types: Vec<ValueType> as [message, repeated],
        SAMPLES = 2, samples: Vec<Sample> as [message, repeated],
        MAPPINGS = 3, mappings: Vec<Mapping> as [message, repeated],
        LOCATIONS = 4, locations: Vec<Location> as [message, repeated],
        FUNCTIONS = 5, functions: Vec<Function> as [message, repeated],
        STRINGS = 6, strings: Vec<String> as [string, repeated],
        DROP_FRAMES = 7, drop_frames: i64 as [int64],
        KEEP_FRAMES = 8, keep_frames: i64 as [int64],
        TIME_NANOS = 9, time_nanos: i64 as [int64],
        DURATION_NANOS = 10, duration_nanos: i64 as [int64],
        PERIOD_TYPE = 11, period_type: Option<ValueType> as [message, optional],
        PERIOD = 12, period: i64 as [int64],
        COMMENTS = 13, comments: Vec<i64> as [int64, repeated],
        DEFAULT_SAMPLE_TYPE = 14, default_sample_type: i64 as [int64],
        DOC_URL = 15, doc_url: i64 as [int64],
    }
}

message! {
    #[derive(Copy)]
    ValueType {
        NAME = 1, name: i64 as [int64],
        UNIT = 2, unit: i64 as [int64],
    }
}

message! {
    Sample {
        /// Ids, leaf first.
        LOCATIONS = 1, locations: Vec<u64> as [uint64, repeated],
        /// One for each of the profile's sample types.
        VALUES = 2, values: Vec<i64> as [int64, repeated],
        LABELS = 3, labels: Vec<Label> as [message, repeated],
    }
}

message! {
    #[derive(Copy)]
    Label {
        NAME = 1, name: i64 as [int64],
        TEXT = 2, text: i64 as [int64],
        NUMBER = 3, number: i64 as [int64],
    }
}

message! {
    #[derive(Copy)]
    Mapping {
        ID = 1, id: u64 as [uint64],
        MEMORY_START = 2, memory_start: u64 as [uint64],
        MEMORY_LIMIT = 3, memory_limit: u64 as [uint64],
        FILE_OFFSET = 4, file_offset: u64 as [uint64],
        FILE = 5, file: i64 as [int64],
        BUILD_ID = 6, build_id: i64 as [int64],
        /// Stops pprof from looking for a binary to take names from.
        HAS_FUNCTIONS = 7, has_functions: bool as [bool],
    }
}

message! {
    Location {
        ID = 1, id: u64 as [uint64],
        MAPPING = 2, mapping: u64 as [uint64],
        ADDRESS = 3, address: u64 as [uint64],
        /// Each but the last was inlined into the next.
        LINES = 4, lines: Vec<Line> as [message, repeated],
    }
}

message! {
    #[derive(Copy)]
    Line {
        FUNCTION = 1, function: u64 as [uint64],
        NUMBER = 2, number: i64 as [int64],
    }
}

message! {
    #[derive(Copy)]
    Function {
        ID = 1, id: u64 as [uint64],
        NAME = 2, name: i64 as [int64],
        SYSTEM_NAME = 3, system_name: i64 as [int64],
        FILE = 4, file: i64 as [int64],
        START_LINE = 5, start_line: i64 as [int64],
    }
}
