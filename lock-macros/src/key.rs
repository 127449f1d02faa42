//! Checks `key` and `keys`.

use syn::{Error, Expr, Ident, Result};

use crate::options::{as_string, ungroup};
use crate::template::Template;

/// What a function locks.
pub enum Keys {
    One(Template),
    List(Vec<Template>),
    /// An iterable of `Display` items.
    Each(Expr),
}

impl Keys {
    pub fn one(value: Expr, arguments: &[Ident]) -> Result<Self> {
        if let Expr::Array(list) = value {
            return Err(Error::new_spanned(
                list,
                "`key` takes one key: for several, write `keys = [...]`",
            ));
        }
        template(value, arguments).map(Self::One)
    }

    pub fn several(value: Expr, arguments: &[Ident]) -> Result<Self> {
        match value {
            Expr::Array(list) if list.elems.is_empty() => Err(Error::new_spanned(
                list,
                r#"an empty `keys` locks nothing: list the keys, as in `["account:{from}", "account:{to}"]`"#,
            )),
            Expr::Array(list) => {
                let keys = list
                    .elems
                    .into_iter()
                    .map(|key| template(ungroup(key), arguments));
                keys.collect::<Result<_>>().map(Self::List)
            }
            Expr::Lit(key) => Err(Error::new_spanned(
                key,
                "`keys` takes a list: put this in `[...]`, or write `key` for one key",
            )),
            Expr::Tuple(tuple) => Err(Error::new_spanned(
                tuple,
                "`keys` takes a list: write `[...]` in place of `(...)`",
            )),
            // Left as an expression, the strings in `&["a:{id}"]` would be plain text.
            Expr::Reference(reference) if matches!(*reference.expr, Expr::Array(_)) => {
                Self::several(*reference.expr, arguments)
            }
            Expr::Macro(call) if call.mac.path.is_ident("vec") => {
                let items = &call.mac.tokens;
                match syn::parse2(
                    quote::quote_spanned!(call.mac.delimiter.span().join()=> [#items]),
                ) {
                    Ok(list) => Self::several(Expr::Array(list), arguments),
                    Err(_) => Ok(Self::Each(Expr::Macro(call))),
                }
            }
            iterable => Ok(Self::Each(iterable)),
        }
    }

    /// The `ids` of `keys = ids` or `keys = ids.into_iter().map(..)`, which iterating can use up.
    pub fn source(&self) -> Option<&Ident> {
        let Self::Each(iterable) = self else {
            return None;
        };
        let mut expr = iterable;
        while let Expr::MethodCall(call) = expr {
            expr = &call.receiver;
            if matches!(expr, Expr::Path(_)) && call.method != "into_iter" {
                return None;
            }
        }
        match expr {
            Expr::Path(name) => name.path.get_ident(),
            _ => None,
        }
    }
}

fn template(value: Expr, arguments: &[Ident]) -> Result<Template> {
    match as_string(&value) {
        Some(literal) => Template::parse(literal, arguments),
        None => Ok(Template::display(value)),
    }
}
