//! Providers' errors, in their own words.

use ocx_wire::classify::classify;
use ocx_wire::failure::Kind;

#[test]
fn each_wording_gets_the_kind_that_makes_codex_act_rightly() {
    for (status, body, kind) in [
        (
            400,
            r#"{"error":{"message":"prompt is too long: 210000 tokens > 200000 maximum"}}"#,
            Kind::Overflow,
        ),
        (
            400,
            r#"{"error":{"type":"exceed_context_size_error","message":"x"}}"#,
            Kind::Overflow,
        ),
        (
            400,
            r#"{"error":"the model is loaded with context length of only 4096 tokens"}"#,
            Kind::Overflow,
        ),
        (
            500,
            r#"{"error":{"message":"Context size has been exceeded."}}"#,
            Kind::Overflow,
        ),
        (
            400,
            r#"{"error":"the input length exceeds the context length"}"#,
            Kind::Overflow,
        ),
        (
            400,
            r#"{"error":{"message":"Invalid schema for function set_rate_limit"}}"#,
            Kind::Rejected,
        ),
        (
            400,
            r#"{"error":{"message":"property pricePerDay has no type"}}"#,
            Kind::Rejected,
        ),
        (
            400,
            r#"{"error":{"code":"rate_limit_exceeded"}}"#,
            Kind::RateLimit,
        ),
        (
            403,
            r#"{"error":{"message":"Your input was flagged"}}"#,
            Kind::Refusal,
        ),
        (
            429,
            r#"{"error":{"details":[{"quotaId":"RequestsPerDay"}]}}"#,
            Kind::Quota,
        ),
        (
            429,
            r#"{"error":{"message":"try again in 2h14m3s"}}"#,
            Kind::Quota,
        ),
        (
            413,
            r#"{"error":{"code":"rate_limit_exceeded","message":"Request too large for model x"}}"#,
            Kind::Quota,
        ),
        (413, "", Kind::Overflow),
        (
            413,
            r#"{"error":{"code":"rate_limit_exceeded","message":"on tokens per minute"}}"#,
            Kind::RateLimit,
        ),
        (
            429,
            r#"{"error":{"code":"insufficient_quota"}}"#,
            Kind::Quota,
        ),
        (
            429,
            r#"{"error":{"message":"Please try again in 45m"}}"#,
            Kind::Quota,
        ),
        (
            400,
            r#"[{"error":{"message":"API key not valid"}}]"#,
            Kind::Auth,
        ),
        (
            400,
            r#"{"error":{"message":"Invalid `signature` in `thinking` block"}}"#,
            Kind::StaleState,
        ),
        (
            400,
            r#"{"detail":"temperature is out of range"}"#,
            Kind::Rejected,
        ),
        (
            500,
            r#"{"error":{"message":"tools param requires --jinja flag"}}"#,
            Kind::Rejected,
        ),
        (529, "", Kind::Overloaded),
        (
            502,
            "<html><title>Bad gateway</title></html>",
            Kind::Unavailable,
        ),
    ] {
        assert_eq!(classify(Some(status), None, body).kind, kind, "{body}");
    }
}

#[test]
fn a_delay_is_read_from_the_body_when_no_header_gives_one() {
    for (body, ms) in [
        (r#"{"error":{"details":[{"retryDelay":"7s"}]}}"#, 7000),
        (r#"{"error":{"message":"try again in 250ms"}}"#, 250),
        (
            r#"{"error":{"message":"try again in 1m30.5s. See 3 plans."}}"#,
            90_500,
        ),
        (r#"{"error":{"message":"try again in 20 seconds"}}"#, 20_000),
    ] {
        assert_eq!(
            classify(Some(429), None, body)
                .retry_after
                .unwrap()
                .as_millis(),
            ms
        );
    }
}

#[test]
fn a_long_message_without_spaces_is_shortened_and_not_lost() {
    assert_eq!(
        classify(Some(400), None, &"错".repeat(2000)).message,
        "错".repeat(999) + "…"
    );
}
