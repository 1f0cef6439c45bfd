//! Each kernel against the CPU's, and what only the inside of the back end can show.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::wgsl::{self, FormulaKey, Input, Part, Shader, Stage};
use super::*;
use crate::backend::{AdamSettings, AdamUpdate, Attention, CrossEntropy, Norm, Operand, SgdSettings, SgdUpdate};
use crate::base::{ErrorKind, Layout};
use crate::pointwise::{Class, Formula, Op, Rule};

fn has_adapter() -> bool {
    let found = !adapters().is_empty();
    assert!(found || std::env::var_os("CI").is_none(), "CI needs a GPU adapter");
    if !found {
        eprintln!("left out: there is no GPU adapter; lavapipe (mesa-vulkan-drivers) is one in software");
    }
    found
}

/// Translates a shader for Metal and for DX12. wgpu has float64 on neither, and cooperative matrices on Metal alone.
fn translate(text: &str) {
    let module = naga::front::wgsl::parse_str(text).unwrap_or_else(|error| panic!("{}", error.emit_to_string(text)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    let info = info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(text)));
    if !text.contains("enable wgpu_f64") {
        let options = msl::Options { lang_version: (2, 3), ..Default::default() };
        msl::write_string(&module, &info, &options, &Default::default())
            .unwrap_or_else(|error| panic!("{error}\n{text}"));
    }
    if !text.contains("enable wgpu_") {
        let (mut output, options, pipeline) = (String::new(), Default::default(), Default::default());
        hlsl::Writer::new(&mut output, &options, &pipeline)
            .write(&module, &info, None)
            .unwrap_or_else(|error| panic!("{error}\n{text}"));
    }
}

#[test]
fn every_formula_translates() {
    for class in [Class::F32, Class::F64, Class::I32, Class::I64] {
        let applies = |op: &&Op| match op.row().rule {
            Rule::Float | Rule::OnlyFloat => class.is_float(),
            Rule::Integral => !class.is_float(),
            _ => true,
        };
        let mut stages = Vec::new();
        for formula in Op::ALL.iter().filter(applies).map(|op| op.formula()) {
            let gradients = (0..formula.arity()).filter(|_| class.is_float()).map(|n| &formula.gradient(n).formula);
            stages.extend(gradients.chain([formula]).map(|formula| Stage {
                formula: FormulaKey(formula.clone()),
                class,
                inputs: (0..formula.arity()).map(|_| Input::Scalar(0)).collect(),
                dtype: class.dtype(),
                store: None,
            }));
        }
        let mut parts = vec![Part::Parameter(("scalar", 0).into(), "vec2<u32>"), Part::Stages { stages, operands: 1 }];
        parts.extend(["count", "groups", "grid_width", "zero"].map(|name| Part::Parameter(name.into(), "u32")));
        parts.push(Part::Walk { name: "places", operands: 1 });
        let templates = &[template::Template::Elementwise];
        translate(&wgsl::print(&Shader { entry: "map", templates, class, threads: 64, parts }));
    }
}

/// Makes the same inputs on either device.
struct Maker {
    device: Device,
    backend: &'static dyn Backend,
    dtype: DType,
    draws: std::cell::Cell<u64>,
}

impl Maker {
    /// Draws from `low..high`.
    fn draw(&self, shape: &[usize], low: f64, high: f64, dtype: DType) -> Result<Array> {
        let (uniform, out) = (self.empty(shape, DType::F32)?, self.empty(shape, dtype)?);
        self.backend
            .random(RandomStream { seed: self.draws.replace(self.draws.get() + 1), first_block: 7 }, &uniform)?;
        let inputs = [Operand::Array(&uniform), Operand::Scalar((high - low).into()), Operand::Scalar(low.into())];
        out.assign_map(Op::MulAdd.formula(), Class::F32, &inputs)?;
        Ok(out)
    }

    fn input(&self, shape: &[usize]) -> Result<Array> {
        self.draw(shape, -2.0, 4.0 - 2.0 * f64::from(self.dtype.is_float()), self.dtype)
    }

    /// An input whose last two dimensions lie the other way round in memory.
    fn transposed(&self, shape: &[usize]) -> Result<Array> {
        let swap = |layout: &Layout| layout.transposed(shape.len() - 2, shape.len() - 1);
        let array = self.input(&swap(&Layout::contiguous(shape)).shape)?;
        Ok(array.with_layout(swap(&array.layout)))
    }

    fn empty(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        Array::empty(shape, dtype, self.device)
    }

    fn out(&self, shape: &[usize]) -> Result<Array> {
        self.empty(shape, self.dtype)
    }
}

fn values(array: &Array) -> Vec<f64> {
    let (array, host) = (array.contiguous().unwrap(), Device::Cpu.backend().unwrap());
    let (mut bytes, mut numbers) = (vec![0; array.numel() * array.dtype.size()], vec![0.0; array.numel()]);
    array.backend().unwrap().download(&array, &mut bytes).unwrap();
    let copy = Array::empty(array.shape(), array.dtype, Device::Cpu).unwrap();
    host.upload(&bytes, &copy).unwrap();
    host.download(&copy.copy_as(DType::F64).unwrap(), bytemuck::cast_slice_mut(&mut numbers)).unwrap();
    numbers
}

/// Runs `work` on both devices for each dtype, and translates every shader that has been compiled so far.
fn compare(name: &str, dtypes: &[DType], work: impl Fn(&Maker) -> Result<Vec<Array>>) {
    static TRANSLATED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    if !has_adapter() {
        return;
    }
    let gpu = adapter::open().unwrap();
    for &dtype in dtypes.iter().filter(|&&dtype| dtype != DType::F64 || gpu.abilities.float64) {
        let [expected, found] = [Device::Cpu, Device::Gpu].map(|device| {
            let results = work(&Maker { device, backend: device.backend().unwrap(), dtype, draws: 0.into() });
            results.unwrap_or_else(|error| panic!("{name}, {dtype}: {error}")).iter().map(values).collect::<Vec<_>>()
        });
        let tolerance = if dtype.is_half() {
            2e-2
        } else if dtype.is_float() {
            3e-5
        } else {
            0.0
        };
        for (number, (expected, found)) in expected.iter().zip(&found).enumerate() {
            let limit = tolerance * expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
            let wrong = expected.iter().zip(found).position(|(a, b)| (a - b).abs() > limit || a.is_nan() != b.is_nan());
            assert!(
                wrong.is_none(),
                "{name}, {dtype}, result {number}: {:?}",
                wrong.map(|at| (at, expected[at], found[at]))
            );
        }
    }
    let (texts, mut done) = (gpu.queue.lock().pipelines_by_text.keys().cloned().collect::<Vec<_>>(), TRANSLATED.lock());
    for text in texts {
        if !done.contains(&text) {
            translate(&text);
            done.push(text);
        }
    }
}

use DType::{BF16, F16, F32, F64, I8, I64};

#[test]
fn casts_and_draws() {
    compare("casts", &DType::ALL, |it| {
        let input = it.transposed(&[5, 7])?;
        Ok(vec![input.copy_as(F32)?, input.copy_as(I64)?])
    });
    compare("draws", &[F32, F64, I64], |it| {
        let out = it.out(&[1001])?;
        it.backend.random(RandomStream { seed: 5 << 40, first_block: (1 << 32) - 9 }, &out).map(|()| vec![out])
    });
}

#[test]
fn reductions_scans_and_sorts() {
    for (shape, dim) in [([3, 5, 2], 1), ([2, 1, 20_001], 2), ([5000, 3, 4], 0)] {
        compare(&format!("along {dim} of {shape:?}"), &[F32, I64], |it| {
            let (input, mut kept) = (it.input(&shape)?, shape);
            kept[dim] = 1;
            let (sum, place, sums, order) =
                (it.out(&kept)?, it.empty(&kept, I64)?, it.out(&shape)?, it.empty(&shape, I64)?);
            let map =
                Map { formula: Formula::identity(), class: Class::of(it.dtype), inputs: &[Operand::Array(&input)] };
            it.backend.reduce(Combine::Sum, map, &shape, 0.5, &sum)?;
            it.backend.arg_reduce(Combine::Min, &input, dim, &place)?;
            it.backend.scan(Combine::Sum, &input, dim, &sums)?;
            it.backend.argsort(&input.copy_as(I8)?.copy_as(it.dtype)?, dim, dim == 0, &order)?;
            Ok(vec![sum, place, sums, order])
        });
    }
}

#[test]
fn gathers_and_scatters() {
    for (length, combine) in
        [(9, None), (9, Some(Combine::Max)), (700, Some(Combine::Sum)), (70_000, Some(Combine::Sum))]
    {
        compare(&format!("{length} indices"), &[F32, I8], |it| {
            let index = it.draw(&[length, 1], 0.0, 4.0, I64)?.broadcast_to(&[length, 3]);
            let (table, rows) = (it.transposed(&[5, 3])?, it.out(&[length, 3])?);
            it.backend.gather(&table, 0, &index, &rows)?;
            it.backend.scatter(combine, &it.input(&[length, 3])?, 0, &index, &table)?;
            Ok(vec![rows, table])
        });
    }
}

#[test]
fn products() {
    let cases: [(_, &[DType]); 7] = [
        ([2, 3, 5, 700], &[F32, I64]),
        ([1, 2, 70, 5000], &[F32]),
        ([2, 33, 47, 19], &[F32, F64]),
        ([1, 36, 40, 1100], &[F32, F16]),
        ([130, 60, 64, 20], &[F32]),
        ([32, 252, 250, 9], &[F32]),
        ([1, 70, 150, 37], &[F16]),
    ];
    for ([batch, m, n, k], dtypes) in cases {
        compare(&format!("{batch} of {m} by {k} by {n}"), dtypes, |it| {
            let outs = vec![it.out(&[batch, m, n])?, it.out(&[batch, m, n])?];
            let shared = it.transposed(&[k, n])?.broadcast_to(&[batch, k, n]);
            it.backend.matmul(&it.input(&[batch, m, k])?, &shared, Some(&it.input(&[n])?), &outs[0])?;
            it.backend.matmul(&it.transposed(&[batch, m, k])?, &it.input(&[batch, k, n])?, None, &outs[1])?;
            Ok(outs)
        });
    }
}

#[test]
fn convolutions_and_pools() {
    let window = Window { size: [2, 3, 2], stride: [1, 2, 1], padding: [0, 1, 1], dilation: [1, 1, 2], groups: 2 };
    for (channels, filters) in [(2, 2), (12, 20)] {
        compare(&format!("{channels} channels"), &[F32], |it| {
            let (image, result, kernel) =
                ([3, channels, 3, 9, 6], [3, filters, 2, 5, 6], [filters, channels / 2, 2, 3, 2]);
            let (input, weight, grad) = (it.transposed(&image)?, it.input(&kernel)?, it.transposed(&result)?);
            let outs = vec![it.out(&result)?, it.out(&image)?, it.out(&kernel)?];
            it.backend.conv(&window, &input, &weight, Some(&it.input(&[filters])?), &outs[0])?;
            it.backend.conv_input_grad(&window, &grad, &weight, &outs[1])?;
            it.backend.conv_weight_grad(&window, &grad, &input, &outs[2])?;
            Ok(outs)
        });
    }
    for maximum in [false, true] {
        compare("pooling", &[F32], |it| {
            let (window, image, result) = (Window { groups: 1, ..window }, [3, 2, 3, 9, 6], [3, 2, 2, 5, 6]);
            let (out, back, indices) = (it.out(&result)?, it.out(&image)?, it.empty(&result, I64)?);
            let (indices, scale) = if maximum { (Some(indices), 1.0) } else { (None, 0.25) };
            it.backend.pool(&window, &it.transposed(&image)?, scale, &out, indices.as_ref())?;
            it.backend.pool_grad(&window, &it.input(&result)?, scale, indices.as_ref(), &back)?;
            Ok([out, back].into_iter().chain(indices).collect())
        });
    }
}

#[test]
fn row_kernels() {
    for (shape @ [rows, n], choice) in [([5, 3], false), ([2100, 7], true), ([3, 1500], true)] {
        compare(&format!("rows of {shape:?}"), &[F32], |it| {
            let (input, grad, weight, backend) = (&it.input(&shape)?, &it.input(&shape)?, &it.input(&[n])?, it.backend);
            let mut outs = (0..5).map(|_| it.out(&shape)).collect::<Result<Vec<_>>>()?;
            outs.extend([it.out(&[2, n])?, it.out(if choice { &[] } else { &shape[..1] })?]);
            let norm = Norm { input, weight: Some(weight), centered: choice, statistics: &it.out(&[rows, 2])? };
            let (target, notes) = (&it.draw(&[rows], 0.0, 3.0, I64)?, &it.out(&[2 * rows + 1])?);
            let loss = CrossEntropy { logits: input, target, ignore_index: 1, mean: choice, notes };
            let done = [
                backend.softmax(choice, input, &outs[0])?,
                backend.softmax_grad(choice, grad, &outs[0], &outs[1])?,
                backend.norm(norm, choice.then_some(weight), 1e-5, &outs[2])?,
                backend.norm_grad(norm, grad, &outs[3], Some(&outs[5]))?,
                backend.cross_entropy(loss, &outs[6])?,
                backend.cross_entropy_grad(loss, &it.input(outs[6].shape())?, &outs[4])?,
            ];
            assert_eq!(done, [true; 6]);
            Ok(outs)
        });
    }
}

#[test]
fn attention() {
    for (queries, keys, width, value_width, causal) in [(70, 70, 40, 40, true), (5, 37, 3, 6, false)] {
        compare("attention", &[F32], |it| {
            let shapes = [[queries, width], [keys, width], [keys, value_width], [queries, value_width]];
            let [query, key, value, grad] = shapes.map(|[rows, columns]| it.input(&[2, 3, rows, columns]).unwrap());
            let outs = Vec::from([&query, &key, &value, &grad].map(|like| it.out(like.shape()).unwrap()));
            let (mask, log_sums) =
                (it.input(&[queries, keys])?.broadcast_to(&[2, 3, queries, keys]), &it.out(&[2, 3, queries])?);
            let (mask, out) = ((!causal).then_some(&mask), &outs[3]);
            let attention =
                Attention { query: &query, key: &key, value: &value, mask, causal, scale: 0.3, out, log_sums };
            assert!(it.backend.attention(attention)?);
            assert!(it.backend.attention_grad(attention, &grad, [&outs[0], &outs[1], &outs[2]])?);
            Ok(outs)
        });
    }
}

#[test]
fn optimizer_steps() {
    compare("steps", &[F32], |it| {
        let four = |length| [(); 4].map(|()| it.draw(&[length], 0.1, 1.0, it.dtype).unwrap());
        let (sets, total) = ([1, 5000, 30].map(four), it.out(&[])?);
        assert!(it.backend.clip_norm(&sets.each_ref().map(|set| &set[1]), 2.0, &total)?);
        let adam = AdamSettings {
            learning_rate: 0.1,
            betas: (0.9, 0.99),
            epsilon: 1e-8,
            weight_decay: 0.1,
            decoupled: true,
            maximize: false,
        };
        let updates = sets.each_ref().map(|[parameter, grad, mean, mean_square]| AdamUpdate {
            parameter,
            grad,
            mean,
            mean_square,
            step: 3.0,
        });
        assert!(it.backend.adam_step(&adam, &updates)?);
        let sgd =
            SgdSettings { learning_rate: 0.1, momentum: 0.9, weight_decay: 0.1, nesterov: true, ..Default::default() };
        let updates = sets.each_ref().map(|[parameter, grad, velocity, _]| SgdUpdate {
            parameter,
            grad,
            velocity: Some(velocity),
        });
        assert!(it.backend.sgd_step(&sgd, &updates)?);
        Ok(sets.into_iter().flatten().chain([total]).collect())
    });
}

#[test]
fn an_array_spans_several_bindings() {
    compare("a large table", &[BF16], |it| {
        let (table, column) = (it.out(&[70, 1 << 20])?, it.input(&[70, 1])?);
        let edge = table.narrowed(1, 5..8);
        edge.assign(&column)?;
        Ok(vec![edge])
    });
}

#[test]
fn matrix_units_pass_their_self_test() {
    match has_adapter().then(|| adapter::open().unwrap()).and_then(|gpu| gpu.abilities.matrix_units.zip(Some(gpu))) {
        Some((units, gpu)) => assert!(gpu.self_test(units).unwrap()),
        None => eprintln!("left out: no cooperative matrices; lavapipe has them from Mesa 26"),
    }
}

#[test]
fn a_lost_device_raises() {
    if has_adapter() {
        let gpu = Gpu::new().unwrap();
        gpu.device.destroy();
        let _ = gpu.synchronize();
        for result in [gpu.synchronize(), gpu.allocate(12_345_678, F32).map(drop)] {
            let error = result.unwrap_err();
            assert!(error.kind() == ErrorKind::Runtime && error.to_string().contains("was lost"), "{error}");
        }
    }
}
