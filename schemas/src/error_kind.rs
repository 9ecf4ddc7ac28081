//! The kinds of error in the HTTP API. Programs act on the kind; the message is for people, and may be reworded.

crate::words! {
    /// Why a request failed. The HTTP status and the gRPC code follow from it.
    ErrorKind {
        /// The file, parameter or query is wrong.
        Invalid = "invalid",
        /// The tenant's name is not valid, or the request names several tenants, or none where it must.
        InvalidTenant = "invalid_tenant",
        /// The request has no token that the server knows.
        Unauthenticated = "unauthenticated",
        /// The token is known, but does not grant this request.
        WrongToken = "wrong_token",
        /// The request comes from another site's page, or names a host that the server does not answer to.
        ForeignOrigin = "foreign_origin",
        NotFound = "not_found",
        WrongMethod = "wrong_method",
        /// The request's body did not arrive in time.
        TimedOut = "timed_out",
        /// Dropped files are no longer in the server's memory.
        Gone = "gone",
        /// A body is over a limit.
        TooLarge = "too_large",
        WrongContentType = "wrong_content_type",
        /// A query is sound, but needs more time, memory or rows than it may have. Or there is no room for a tenant.
        OverLimit = "over_limit",
        /// Uploads, or one tenant's queries, are arriving faster than they can be taken.
        Busy = "busy",
        /// Damage in the store, or a bug.
        Internal = "internal",
        /// A call of another tool's protocol that Tepui does not serve.
        Unimplemented = "unimplemented",
        /// The log, the store or the query engine cannot take the request now.
        Unavailable = "unavailable",
    }
}

impl ErrorKind {
    /// Whether the same request may work later.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::TimedOut | Self::Busy | Self::Unavailable)
    }
}
