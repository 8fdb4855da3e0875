//! Converts panics in user code into error messages that include the source location.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static PANIC_LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `work`. If it panics, returns `Err` with the text `panicked at FILE:LINE: MESSAGE`.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    install_hook();
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let location = PANIC_LOCATION.take().map(|location| format!(" at {location}")).unwrap_or_default();
        format!("panicked{location}: {message}")
    })
}

/// Like [`catch_panic`], but for a future.
pub(crate) async fn catch_panic_async<T>(work: impl Future<Output = T>) -> Result<T, String> {
    let mut work = pin!(work);
    poll_fn(|cx| match catch_panic(|| work.as_mut().poll(cx)) {
        Ok(poll) => poll.map(Ok),
        Err(message) => Poll::Ready(Err(message)),
    })
    .await
}

/// Installs a panic hook, which is the only way to get a panic's location. Panics outside [`catch_panic`] are
/// forwarded to the previous hook.
fn install_hook() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if IS_CATCHING.get() {
                PANIC_LOCATION.set(panic.location().map(ToString::to_string));
            } else {
                previous_hook(panic);
            }
        }));
    });
}
