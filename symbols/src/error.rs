use std::io;

use tepui_schemas::units;

#[derive(Debug, thiserror::Error)]
#[error("{file}: {fault}")]
pub struct SymbolError {
    pub file: String,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not an ELF executable, shared library or debug file; if it is packed, unpack it first")]
    NotElf,
    #[error("it is for a big-endian processor, and only little-endian ones are supported")]
    BigEndian,
    #[error("it is damaged or cut short, in {part}: {cause}")]
    Damaged { part: String, cause: String },
    #[error("{what} would take {}, which is over the limit of {}", units::bytes(*bytes as f64), units::bytes(*limit as f64))]
    TooLarge { what: String, bytes: u64, limit: u64 },
    #[error("it has no symbols; give the binary as it was before it was stripped, or its debug file")]
    NoSymbols,
    #[error("this debug file does not say where its code lies in the binary; give the binary along with it")]
    UnknownLayout,
    #[error("this debug file has no build id, so no sample could be matched to it; link with -Wl,--build-id")]
    NoBuildId,
    #[error("it is a table of version {0}, which a newer build wrote; upgrade tepui")]
    TooNew(u8),
}

impl Fault {
    pub(crate) fn damaged(part: &str, cause: impl ToString) -> Self {
        Self::Damaged { part: part.into(), cause: cause.to_string() }
    }

    pub(crate) fn check_size(what: &str, bytes: u64, limit: u64) -> Result<(), Self> {
        if bytes > limit { Err(Self::TooLarge { what: what.into(), bytes, limit }) } else { Ok(()) }
    }
}
