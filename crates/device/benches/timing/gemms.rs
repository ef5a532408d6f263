//! The GEMMs that ROCm/aiter has timed on real GPUs and ships as code objects, and how to launch each.

use std::{
    collections::HashMap,
    error::Error,
    path::{Path, PathBuf},
};

use wavetank_isa::Target;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
/// A line of a table, by column.
type Record = HashMap<String, String>;

const FAMILIES: [(&str, Family); 4] = [
    ("f4gemm", Family::Fp4),
    ("bf16gemm", Family::Bf16),
    ("fp8gemm_blockscale", Family::Fp8),
    ("i8gemm", Family::Int8),
];

/// Kernels with one list of arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Fp4,
    Bf16,
    Fp8,
    Int8,
}

/// Each argument takes 16 bytes.
#[derive(Clone, Copy)]
pub enum Argument {
    /// A buffer of so many bytes.
    Buffer(u64),
    Number(u64),
}

#[derive(Clone, Debug)]
pub struct Gemm {
    pub family: Family,
    pub kernel: String,
    pub object: PathBuf,
    /// M, N and K.
    pub size: [u64; 3],
    tile: [u64; 2],
    splits: u64,
    result_bytes: u64,
    has_bias: bool,
    pub measured_ns: f64,
}

fn records(pattern: &Path) -> Result<Vec<(PathBuf, Record)>> {
    let mut all = Vec::new();
    for path in glob::glob(&pattern.to_string_lossy())? {
        let path = path?;
        let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::All).from_path(&path)?;
        let columns: Vec<_> = reader.headers()?.iter().map(|name| name.to_lowercase().replace('_', "")).collect();
        for line in reader.records() {
            all.push((path.clone(), columns.iter().cloned().zip(line?.iter().map(str::to_owned)).collect()));
        }
    }
    Ok(all)
}

impl Gemm {
    /// Those that were timed on a GPU with all of `target`'s compute units.
    pub fn all(checkout: &Path, target: Target) -> Result<Vec<Self>> {
        let mut kernels = HashMap::new();
        for (folder, family) in FAMILIES {
            for (path, record) in records(&checkout.join(format!("hsa/{target}/{folder}/*.csv")))? {
                kernels.insert(record["knlname"].clone(), (family, path.with_file_name(&record["coname"]), record));
            }
        }
        let gemm = |(_, timed): (PathBuf, Record)| {
            let number = |record: &Record, column: &str| record.get(column)?.parse::<u64>().ok();
            let says = |column: &str, value: &str| timed.get(column).is_some_and(|text| text == value);
            let kernel = timed.get("kernelname")?;
            let (family, object, listed) = kernels.get(kernel)?;
            let is_on_target =
                says("gfx", target.info().name) && number(&timed, "cunum")? == u64::from(target.info().compute_units);
            is_on_target.then_some(Self {
                family: *family,
                kernel: kernel.clone(),
                object: object.clone(),
                size: [number(&timed, "m")?, number(&timed, "n")?, number(&timed, "k")?],
                tile: [number(listed, "tilem")?, number(listed, "tilen")?],
                splits: number(&timed, "splitk")?.max(1),
                result_bytes: if says("outdtype", "torch.float32") { 4 } else { 2 },
                has_bias: says("bias", "True"),
                measured_ns: 1e3 * timed.get("us")?.parse::<f64>().ok().filter(|&time| time > 0.0)?,
            })
        };
        Ok(records(&checkout.join("aiter/configs/**/*tuned*.csv"))?.into_iter().filter_map(gemm).collect())
    }

    pub fn flops(&self) -> f64 {
        2.0 * self.size.iter().product::<u64>() as f64
    }

    fn row_bytes(&self) -> u64 {
        let [.., k] = self.size;
        match self.family {
            Family::Fp4 => k / 2,
            Family::Bf16 => 2 * k,
            Family::Fp8 | Family::Int8 => k,
        }
    }

    /// Of the three matrices.
    pub fn bytes(&self) -> f64 {
        let [m, n, _] = self.size;
        ((m + n) * self.row_bytes() + m * n * self.result_bytes) as f64
    }

    pub fn grid(&self) -> [u32; 3] {
        let [down, across] = [0, 1].map(|axis| self.size[axis].div_ceil(self.tile[axis]) as u32);
        match self.family {
            Family::Fp4 | Family::Bf16 => [across, down, self.splits as u32],
            Family::Fp8 | Family::Int8 => [across * self.splits as u32, down, 1],
        }
    }

    pub fn arguments(&self) -> Vec<Argument> {
        use Argument::{Buffer, Number};
        let [m, n, k] = self.size;
        // The kernels read whole tiles of some inputs.
        let rows = |count: u64| count.next_multiple_of(256) + 1024;
        let result = Buffer(rows(m) * n * self.result_bytes);
        let [a, b] = [m, n].map(|count| Buffer(rows(count) * self.row_bytes()));
        let scales = |per_row: u64| [m, n].map(|count| Buffer(rows(count) * per_row));
        let bias = Buffer(rows(n) * 4);
        let one = 1f32.to_bits().into();
        let numbers = |values: &[u64]| values.iter().copied().map(Number).collect::<Vec<_>>();
        let stride = n * self.result_bytes;
        match self.family {
            Family::Fp4 => {
                let blocks = (k / 32).next_multiple_of(8);
                let shape = numbers(&[one, 0, n, 0, n, 0, k, 0, k, 0, m, n, k]);
                [vec![result, Number(0), a, b], shape, scales(blocks).into(), numbers(&[blocks, 0, blocks, 0, 0])]
                    .concat()
            }
            Family::Bf16 => {
                let is_bf16 = u64::from(self.result_bytes == 2);
                let shape = numbers(&[one, 0, stride, 0, stride, 0, 2 * k, 0, 2 * k, 0, m, n, k, self.splits, is_bf16]);
                let semaphores = Buffer(1 << 16);
                [vec![result, Number(0), a, b], shape, vec![bias, Number(self.has_bias.into()), semaphores]].concat()
            }
            Family::Fp8 | Family::Int8 => {
                let blocks = if self.family == Family::Fp8 { k.div_ceil(128) } else { 1 };
                let shape = numbers(&[m, n, k, k, k, stride, self.splits, m, n.div_ceil(128), blocks]);
                [vec![result, a, b], scales(4 * blocks).into(), vec![bias], shape].concat()
            }
        }
    }
}
