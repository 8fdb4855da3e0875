//! The worker threads that run trials.
//!
//! Each running trial has a dedicated thread that polls its future on a shared runtime. A subject that blocks
//! therefore delays neither other trials nor timers.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

/// Equal to a main thread's stack size, because debug builds of agents create large futures.
const STACK_SIZE_BYTES: usize = 8 << 20;
/// Exceeds any concurrency that a run uses, so that blocked threads cannot exhaust the pool.
const MAX_THREADS: usize = 16_384;

/// Returns the runtime for subjects and scorers. It is never shut down, because a thread may block indefinitely.
pub(crate) fn get_runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder
            .enable_all()
            .thread_name("mira-trial")
            .thread_stack_size(STACK_SIZE_BYTES)
            .max_blocking_threads(MAX_THREADS);
        builder.build().expect("the system lets a process start threads")
    });
    &RUNTIME
}

/// Dropping this guard cancels the spawned future at its next `.await`.
pub(crate) type WorkerCancelGuard = oneshot::Sender<()>;

/// Runs `work` on a dedicated thread until it completes or the returned guard is dropped.
pub(crate) fn spawn_worker(work: impl Future<Output = ()> + Send + 'static) -> WorkerCancelGuard {
    let (cancel_guard, cancelled) = oneshot::channel();
    get_runtime().spawn_blocking(move || {
        get_runtime().block_on(async {
            tokio::select! {
                biased;
                _ = cancelled => {}
                () = work => {}
            }
        });
    });
    cancel_guard
}
