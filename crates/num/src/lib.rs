//! Float formats and rounding. Internal to wavetank: no stable interface.
