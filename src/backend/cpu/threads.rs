//! Splits work over a rayon pool of our own, with the calling thread taking part.
//!
//! Waking a sleeping thread takes longer than most operations of a training step, so a helper that has run out of work
//! keeps watching for the next job for a moment. The caller never waits for a helper that has not started.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};

use crate::base::{Result, ensure};

/// How long an idle helper stays awake.
const PATIENCE: Duration = Duration::from_micros(1000);
/// How long a thread that is at work may take over the rest of its share, whose data would be slow to move.
const GRACE: Duration = Duration::from_micros(20);
const MOST_THREADS: usize = 1024;

/// Keeps a counter on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

struct Job<'a> {
    count: usize,
    task: &'a (dyn Fn(usize) + Sync),
    panicked: AtomicBool,
}

struct Team {
    pool: rayon::ThreadPool,
    process: u32,
    /// For each thread, how many tasks of its share have been taken.
    cursors: Box<[Padded<AtomicUsize>]>,
    job: Padded<(AtomicPtr<Job<'static>>, AtomicUsize)>,
    helpers_in_job: Padded<AtomicUsize>,
    helpers_awake: AtomicUsize,
    busy: Padded<AtomicBool>,
}

static TEAM: AtomicPtr<Team> = AtomicPtr::new(std::ptr::null_mut());
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The number of threads that CPU operations use: `OMP_NUM_THREADS`, or else the cores that the process may run on.
pub fn num_threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok()).filter(|&n| n > 0);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        THREADS.store(asked.unwrap_or_else(cores).min(MOST_THREADS), Relaxed);
    }
    THREADS.load(Relaxed)
}

/// Changes [`num_threads`]. Results do not depend on it.
pub fn set_num_threads(count: usize) -> Result<()> {
    ensure!((1..=MOST_THREADS).contains(&count), Runtime, "set_num_threads: {count} is not from 1 to {MOST_THREADS}");
    THREADS.store(count, Relaxed);
    Ok(())
}

impl Team {
    fn current() -> Option<&'static Self> {
        let (threads, process) = (num_threads(), std::process::id());
        // SAFETY: teams are leaked, so the pointer is null or valid for ever.
        let known = unsafe { TEAM.load(Acquire).as_ref() };
        if let Some(team) = known.filter(|team| team.process == process && team.cursors.len() >= threads) {
            return Some(team);
        }
        // A forked child has none of its parent's threads, and must not touch their pool.
        let builder = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("rushlight-{index}"));
        let team = Box::leak(Box::new(Self {
            pool: builder.num_threads(threads - 1).build().ok()?,
            process,
            cursors: (0..threads).map(|_| Padded::default()).collect(),
            job: Padded::default(),
            helpers_in_job: Padded::default(),
            helpers_awake: AtomicUsize::new(0),
            busy: Padded::default(),
        }));
        TEAM.store(team, Release);
        Some(team)
    }

    /// Runs this thread's own share first, so that the same data meets the same cache again, then helps the others.
    fn work(&self, job: &Job, thread: usize) {
        let threads = self.cursors.len();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut free_since = None;
            for owner in (thread..threads).chain(0..thread) {
                let (share, cursor) = (part(job.count, threads, owner), &self.cursors[owner].0);
                while owner != thread
                    && (1..share.len()).contains(&cursor.load(Relaxed))
                    && free_since.get_or_insert_with(Instant::now).elapsed() < GRACE
                {
                    std::hint::spin_loop();
                }
                while cursor.load(Relaxed) < share.len() {
                    let taken = cursor.fetch_add(1, Relaxed);
                    if taken < share.len() {
                        (job.task)(share.start + taken);
                    }
                }
            }
        }));
        if outcome.is_err() {
            job.panicked.store(true, Relaxed);
        }
    }

    fn help(&self) {
        let thread = 1 + self.pool.current_thread_index().unwrap_or(0);
        let (job, serial) = &self.job.0;
        let mut seen = 0;
        while wait_until(Some(PATIENCE), || serial.load(Acquire) != seen) {
            seen = serial.load(Acquire);
            self.helpers_in_job.0.fetch_add(1, SeqCst);
            // SAFETY: `run` clears the pointer and then waits for `helpers_in_job` to reach 0 before the job dies.
            if let Some(job) = unsafe { job.load(SeqCst).as_ref() } {
                self.work(job, thread);
            }
            self.helpers_in_job.0.fetch_sub(1, SeqCst);
        }
        self.helpers_awake.fetch_sub(1, Relaxed);
    }

    fn run(&'static self, job: &Job) {
        self.cursors.iter().for_each(|cursor| cursor.0.store(0, Relaxed));
        let (slot, serial) = &self.job.0;
        slot.store(std::ptr::from_ref(job).cast_mut().cast(), SeqCst);
        serial.fetch_add(1, Release);
        for _ in self.helpers_awake.load(Relaxed)..job.count.min(num_threads()) - 1 {
            self.helpers_awake.fetch_add(1, Relaxed);
            self.pool.spawn(|| self.help());
        }
        self.work(job, 0);
        slot.store(std::ptr::null_mut(), SeqCst);
        wait_until(None, || self.helpers_in_job.0.load(SeqCst) == 0);
    }
}

/// Spins, giving way to other threads now and then. Returns false if the time ran out.
fn wait_until(limit: Option<Duration>, done: impl Fn() -> bool) -> bool {
    let mut since = None;
    loop {
        for _ in 0..512 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        if limit.is_some_and(|limit| since.get_or_insert_with(Instant::now).elapsed() > limit) {
            return false;
        }
        std::thread::yield_now();
    }
}

/// Part `index` of `0..total` cut into `parts` nearly equal ranges.
#[inline]
pub fn part(total: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| total / parts * index + index.min(total % parts);
    start(index)..start(index + 1)
}

/// Whether the threads are taken, so that cutting work up would gain nothing.
pub fn is_busy() -> bool {
    // SAFETY: teams are leaked, so the pointer is null or valid for ever.
    unsafe { TEAM.load(Acquire).as_ref() }.is_some_and(|team| team.busy.0.load(Relaxed))
}

/// Runs `task(0)` to `task(count - 1)` in any order. Inside another task they run on the calling thread.
pub fn for_each(count: usize, task: &(dyn Fn(usize) + Sync)) {
    let team = if count > 1 && num_threads() > 1 { Team::current() } else { None };
    let Some(team) = team.filter(|team| !team.busy.0.swap(true, Acquire)) else {
        return (0..count).for_each(task);
    };
    let job = Job { count, task, panicked: AtomicBool::new(false) };
    team.run(&job);
    team.busy.0.store(false, Release);
    assert!(!job.panicked.load(Relaxed), "a CPU kernel failed");
}

/// Work below this many units is not worth sharing. A unit is the cost of adding one pair of numbers from cache.
pub const GRAIN: usize = 24 << 10;

/// Covers `0..count` with ranges, each big enough to be worth a task when one item takes `cost` units.
///
/// The ranges depend on the number of threads, so the result must not.
#[inline]
pub fn for_ranges(count: usize, cost: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    let parts = (count.saturating_mul(cost) / GRAIN).min(count);
    if parts < 2 || num_threads() == 1 {
        return task(0..count);
    }
    let parts =
        if parts > num_threads() { parts.min(8 * num_threads()) / num_threads() * num_threads() } else { parts };
    for_each(parts, &|index| task(part(count, parts, index)));
}

/// How many parts a sum over `count` items of `cost` units is cut into. It depends on the sizes alone, so that the
/// order of additions is the same on every machine.
pub fn fixed_parts(count: usize, cost: usize) -> usize {
    let parts = (count.saturating_mul(cost) / GRAIN).clamp(1, 128).min(count.max(1));
    1 << parts.ilog2()
}
