//! The vectorised wave interpreter. Internal to wavetank: no stable interface.
