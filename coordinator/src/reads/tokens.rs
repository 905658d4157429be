//! The tokens, for an admin or for a coordinator's HTTP gateway.

use godwit_events::api::{ApiError, ListTokens, TokenList};

use super::{Asked, Read};

impl Read for ListTokens {
    async fn answer(self, asked: &Asked) -> Result<TokenList, ApiError> {
        Ok(asked.state().token_list(self))
    }
}
