//! The listener of `--grpc-listen`.

use std::sync::Arc;

use super::{State, Tasks};
use crate::commands::serve::Args;

pub(super) async fn start(args: &Args, _: &Arc<State>, _: &mut Tasks) -> anyhow::Result<()> {
    anyhow::ensure!(args.grpc_listen.is_none(), "this build serves no gRPC");
    Ok(())
}
