//! The global registry of eval functions, populated by `#[eval]` and `register_eval!`.

use std::fmt::Display;

use crate::Eval;
use mira_protocol::listing::Origin;

/// A registered eval function. [`Registration::load`] calls it.
pub struct Registration {
    #[doc(hidden)]
    pub module: &'static str,
    #[doc(hidden)]
    pub function: &'static str,
    #[doc(hidden)]
    pub file: &'static str,
    #[doc(hidden)]
    pub line: u32,
    #[doc(hidden)]
    pub build: fn() -> Result<Eval, String>,
}

inventory::collect!(Registration);

impl Registration {
    /// Returns all registered functions, sorted by file and line.
    pub fn all() -> Vec<&'static Self> {
        let mut all: Vec<_> = inventory::iter::<Self>().collect();
        all.sort_by_key(|registration| (registration.file, registration.line, registration.function));
        all
    }

    /// Returns the function's path within its crate, in the format of a libtest test name.
    pub fn path(&self) -> String {
        let segments = self.module.split("::").skip(1).chain(self.function.split("::"));
        segments.map(|segment| segment.trim().trim_start_matches("r#")).collect::<Vec<_>>().join("::")
    }

    /// Calls the function and returns its eval.
    ///
    /// If the function returns an error or panics, returns a placeholder eval that reports this as a load error.
    pub fn load(&self) -> Eval {
        let mut eval = crate::panic::catch_panic(self.build)
            .flatten()
            .unwrap_or_else(|error| Eval { load_error: Some(error), ..Eval::new(self.path()).build() });
        eval.origin = Some(Origin { function: self.path(), file: self.file.to_owned(), line: self.line });
        eval
    }
}

/// Builds and returns every eval registered with `#[eval]` or [`register_eval!`](crate::register_eval).
pub fn registered_evals() -> Vec<Eval> {
    Registration::all().into_iter().map(Registration::load).collect()
}

/// The return types allowed for an eval function.
#[diagnostic::on_unimplemented(
    message = "an eval function returns `Eval` or `Result<Eval, E>`, not `{Self}`",
    label = "end the function with `Eval::new(…)….build()`"
)]
pub trait IntoEval {
    /// Returns the eval, or the error message.
    fn into_eval(self) -> Result<Eval, String>;
}

impl IntoEval for Eval {
    fn into_eval(self) -> Result<Eval, String> {
        Ok(self)
    }
}

impl<E: Display> IntoEval for Result<Eval, E> {
    fn into_eval(self) -> Result<Eval, String> {
        // anyhow and eyre include the chain of causes only in the alternate format.
        self.map_err(|error| format!("{error:#}"))
    }
}

/// Registers a `fn() -> Eval` or `fn() -> Result<Eval, E>`, as [`#[eval]`](macro@crate::eval) does.
#[macro_export]
macro_rules! register_eval {
    ($function:path) => {
        $crate::register_eval!($function, || $crate::__private::IntoEval::into_eval($function()));
    };
    ($function:path, $build:expr) => {
        $crate::__private::inventory::submit! {
            $crate::Registration {
                module: ::core::module_path!(),
                function: ::core::stringify!($function),
                file: ::core::file!(),
                line: ::core::line!(),
                build: $build,
            }
        }
    };
}
