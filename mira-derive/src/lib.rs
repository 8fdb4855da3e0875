//! The `#[eval]` attribute macro. Use it through its re-export, `mira::eval`.

use std::env::var_os;

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, ItemFn, ReturnType, Signature};

/// Registers a `fn() -> Eval` or `fn() -> Result<Eval, E>` as an eval, like `#[test]` registers a test.
///
/// The function must not be `async`, be generic or take arguments. `E` must implement `Display`.
#[proc_macro_attribute]
pub fn eval(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let registration = expand_registration(arguments.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#item #registration).into()
}

/// Emits a compile error if an integration test uses the default harness.
///
/// The error is inside a `#[test]` function, which rustc strips under `harness = false`.
#[doc(hidden)]
#[proc_macro]
pub fn require_custom_harness(_: TokenStream) -> TokenStream {
    // Cargo sets `CARGO_TARGET_TMPDIR` only for tests and benches. A binary's unit tests may use the default harness.
    if is_rust_analyzer() || var_os("CARGO_TARGET_TMPDIR").is_none() || var_os("CARGO_BIN_NAME").is_some() {
        return TokenStream::new();
    }
    let message = "the default test harness would run none of these evals; add `harness = false` for this test to Cargo.toml. \
                   For tests/evals.rs that is:\n\n[[test]]\nname = \"evals\"\nharness = false\n";
    quote!(
        #[::core::prelude::v1::test]
        fn needs_custom_harness() {
            ::core::compile_error!(#message);
        }
    )
    .into()
}

fn expand_registration(
    arguments: proc_macro2::TokenStream,
    item: proc_macro2::TokenStream,
) -> syn::Result<proc_macro2::TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[eval]` takes no arguments; set options on `Eval::new(…)`"));
    }
    let function: ItemFn = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "`#[eval]` goes on a function that returns an `Eval`"))?;
    let return_type = validate_signature(&function.sig)?;
    let name = &function.sig.ident;
    let build =
        quote_spanned!(return_type.span()=> || <#return_type as ::mira::__private::IntoEval>::into_eval(#name()));
    let test_stub = is_rust_analyzer().then(|| quote!(#[::core::prelude::v1::test] fn #name() {}));
    Ok(quote!(::mira::register_eval!(#name, #build); #test_stub))
}

/// Returns `true` if rust-analyzer is expanding the macro.
///
/// rust-analyzer shows "Run Test" for a `#[test]` that reuses the eval function's identifier. That item must not be
/// emitted for rustc, because the two names would conflict when unit tests are compiled.
fn is_rust_analyzer() -> bool {
    var_os("RUST_ANALYZER_INTERNALS_DO_NOT_USE").is_some()
}

/// Checks that `signature` is valid for an eval function, and returns its return type.
fn validate_signature(signature: &Signature) -> syn::Result<&syn::Type> {
    if let Some(keyword) = &signature.asyncness {
        return Err(Error::new_spanned(keyword, "an eval function is not `async`; await inside its subject"));
    }
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(&signature.generics, "an eval function is not generic"));
    }
    if !signature.inputs.is_empty() {
        return Err(Error::new_spanned(
            &signature.inputs,
            "an eval function takes no arguments; use `.axis(…)` to vary it",
        ));
    }
    match &signature.output {
        ReturnType::Type(_, return_type) => Ok(return_type),
        ReturnType::Default => {
            Err(Error::new_spanned(&signature.ident, "an eval function returns `Eval` or `Result<Eval, E>`"))
        }
    }
}
