//! `unnamed`, which says whose symbols are missing, and `symbols`, which lists those that are there.

use tepui_analysis::stacks::{self, SymbolsRow};
use tepui_store::StoredSymbols;

use super::Function;

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("unnamed(selector)", |context, arguments| async move {
            let selector = context.widen_to_window(arguments.selector(0)?).await?;
            super::flame::rows(&context, [&selector], |weights| stacks::unnamed(&weights.stacks, &weights.sides[0]))
                .await
        }),
        Function::new("symbols()", |context, _| async move {
            let row = |StoredSymbols { build_id, detail, bytes, time }| SymbolsRow {
                build_id,
                detail,
                bytes: bytes as usize,
                time,
            };
            Ok(context.node.store.symbols().await?.into_iter().map(row).collect())
        }),
    ]
}
