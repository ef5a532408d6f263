//! Why a wave waits, or a launch is no faster.

macro_rules! causes {
    ($($variant:ident $name:literal $advice:literal,)*) => {
        /// What takes a wave's time, or bounds a launch. The last four only bound launches.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Cause {
            $(#[doc = $name] $variant,)*
        }

        impl Cause {
            /// Each of them, at the index of its number.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As reports call it.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// What to try.
            pub fn advice(self) -> &'static str {
                [$($advice),*][self as usize]
            }
        }
    };
}

causes! {
    Issue "instruction issue" "run fewer instructions in each wave, or spread the work over more waves",
    Scalar "the scalar unit" "unroll loops, and move address arithmetic out of them",
    Vector "vector arithmetic" "use packed or matrix instructions, or cheaper functions",
    Matrix "the matrix cores" "use a narrower type, or skip tiles that are padding",
    LdsBandwidth "LDS bandwidth" "use wider accesses, or a larger tile for each wave, so that values stay in registers",
    LdsLatency "LDS latency" "read from LDS earlier, or several values before the first is used",
    BankConflicts "LDS bank conflicts" "pad or swizzle the rows, so that lanes that are served together use different banks",
    MemoryLatency "memory latency" "prefetch: issue loads earlier, or several before the first is used",
    CacheBandwidth "cache bandwidth" "use larger tiles, so that each loaded value is used more often",
    MemoryBandwidth "memory bandwidth" "move fewer bytes: use narrower types, or fuse this kernel with its neighbours",
    Uncoalesced "uncoalesced accesses" "let neighbouring lanes access neighbouring addresses",
    Atomics "atomics" "combine values within the wave or in LDS first, or spread them over more addresses",
    Spills "register spills" "use smaller tiles or fewer waves in a workgroup, and index private arrays only by constants",
    Barrier "barriers" "use fewer barriers, or give the waves equal work between them",
    Fetch "instruction fetch" "unroll less",
    Divergence "divergence" "let the lanes of a wave take the same branches",
    Occupancy "low occupancy" "use less LDS or fewer registers, so that more waves can hide each other's waits",
    FewWorkgroups "too few workgroups" "split the work into more workgroups, with smaller tiles or a split of the reduction",
    Launch "launch overhead" "fuse small kernels, or launch them as a graph",
}
