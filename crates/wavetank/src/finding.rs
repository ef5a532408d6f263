use std::fmt;

/// Something that a check has found. Its text is the whole report.
#[derive(Clone)]
pub struct Finding(pub(crate) wavetank_check::Finding);

impl Finding {
    /// The name of its kind, such as `lds-race`, as reports and suppressions spell it.
    pub fn kind(&self) -> &'static str {
        self.0.kind.name()
    }

    /// Whether it is only worth a note, and may well be correct code.
    pub fn is_note(&self) -> bool {
        self.0.kind.is_note()
    }

    /// How often it happened.
    pub fn count(&self) -> u64 {
        self.0.count
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Shows the text, so that a failed assertion gives a readable report.
impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
