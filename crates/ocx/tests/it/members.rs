//! Members: their tokens, their limits, and that nothing crosses between them.

use ocx_testkit::client::{Answer, Ask, Socket, message};
use ocx_testkit::{
    Fault, Provider, Proxy, Reply, Rig, Wire, assert_has, assert_lacks, closed_url, each,
    eventually,
};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, column, rig};

pub const ADMIN: &str = "for-management";
pub const SHARED: &str = "for-use";

/// A gateway's home, where each reply of [`DEEPSEEK`] costs a dollar.
pub fn gateway_rig(deepseek: &Provider) -> Rig {
    let price = json!({"input": 0, "cacheRead": 0, "output": 1_000_000});
    let mut rig = rig(&[("d", deepseek)])
        .with(json!({"providers": {"d": {"modelCosts": {"deepseek-flash": price}}}}));
    rig.set_env("OCX_API_TOKEN", SHARED);
    rig.set_env("OCX_ADMIN_TOKEN", ADMIN);
    rig.configure(json!({"requireToken": true}));
    rig
}

pub fn for_a_dollar(reply: Reply) -> Reply {
    reply.usage(100, 0, 1)
}

pub fn add(rig: &Rig, arguments: &str) -> String {
    rig.ocx(&format!("member add {arguments} --json")).json()["token"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub fn with_token(ask: Ask, token: &str) -> Ask {
    ask.header("authorization", &format!("Bearer {token}"))
}

pub fn call(proxy: &Proxy, token: &str, route: &str, body: Value) -> Answer {
    let (method, path) = route.split_once(' ').unwrap();
    proxy.send(proxy.request(method, path).bearer_auth(token).json(&body))
}

#[track_caller]
pub fn get(proxy: &Proxy, token: &str, path: &str) -> Value {
    let answer = call(proxy, token, &format!("GET {path}"), json!({}));
    assert_eq!(answer.status, 200, "{}", answer.raw);
    answer.json()
}

fn working() -> Provider {
    Provider::saying(
        Wire::Chat,
        for_a_dollar(Reply::call("shell", json!({"cmd": "ls"}))),
    )
}

#[test]
pub fn a_token_is_shown_once_and_ends_with_rotation_or_removal() {
    let provider = working();
    let rig = gateway_rig(&provider);
    let proxy = rig.serve();
    let first = add(&rig, "ada");
    let status = |token: &str| proxy.ask(&with_token(Ask::new(DEEPSEEK), token)).status;
    assert_eq!(
        [&*first, SHARED, ADMIN, "ocxm_guess"].map(status),
        [200, 200, 200, 401]
    );
    assert_lacks(format!("{:?}", provider.seen()[0].headers), &first);

    assert_eq!(rig.ocx("member add ada").code, 5);
    assert_eq!(rig.ocx("member set bob --usd-per-day 1").code, 4);
    for wrong in [
        "add Ada",
        "add a@b",
        "add bob --usd-per-day -1",
        "add bob --usd-per-day NaN",
    ] {
        assert_eq!(rig.ocx(&format!("member {wrong}")).code, 1, "{wrong}");
    }
    assert_eq!(
        call(
            &proxy,
            ADMIN,
            "POST /api/members",
            json!({"name": "bob", "usdPerDya": 1})
        )
        .status,
        400
    );
    assert_eq!(
        column(&rig.ocx("member list --json").json()["members"], "name"),
        json!(["ada"])
    );

    let mut socket = Socket::open(&proxy.url, &with_token(Ask::new(DEEPSEEK), &first));
    assert!(socket.send(&Ask::new(DEEPSEEK)).completed());
    let second = rig.ocx("member rotate ada --json").json()["token"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!([&*first, &*second].map(status), [401, 200]);
    assert_eq!(socket.send(&Ask::new(DEEPSEEK)).status, 401);

    assert_lacks(get(&proxy, ADMIN, "/api/members"), &second);
    for file in std::fs::read_dir(rig.path("ocx/ledger"))
        .into_iter()
        .flatten()
        .flatten()
    {
        assert_lacks(
            String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()),
            &second[5..],
        );
    }
    rig.ocx("member remove ada --yes").ok();
    rig.configure(json!({"requireToken": false}));
    assert_eq!(status(&second), 401);
    let usage = rig.ocx("usage --by member --json").json();
    assert_eq!(
        (
            column(&usage["rows"], "key"),
            column(&usage["rows"], "costUsd")
        ),
        (json!(["ada", "(no member)"]), json!([3.0, 2.0]))
    );
}

#[test]
fn every_route_refuses_no_token_and_a_removed_one_and_shows_a_member_nothing_of_another() {
    let provider = working();
    let rig = gateway_rig(&provider);
    let proxy = rig.serve();
    let [ada, bob, gone] = ["ada", "bob", "gone"].map(|name| add(&rig, name));
    rig.ocx("member remove gone").ok();
    proxy.ask(&with_token(
        Ask::new(DEEPSEEK).child("adas-child", "adas-root"),
        &ada,
    ));

    let described = get(&proxy, ADMIN, "/api/openapi.json");
    let mut routes = Vec::new();
    for (path, methods) in described["paths"].as_object().unwrap() {
        let id = if path.contains("logs") {
            "1"
        } else {
            "adas-child"
        };
        let path = path.replace("{id}", id).replace("{name}", "ada");
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    let pages = [
        "",
        "agents",
        "agent?id=adas-child",
        "members",
        "providers",
        "models",
        "subagents",
        "requests",
        "usage",
        "settings",
        "metrics",
        "api/events",
        "api/openapi.json",
    ];
    routes.extend(pages.map(|page| format!("GET /{page}")));
    routes.push("POST /v1/images/generations".to_owned());

    let mut open_to_members = Vec::new();
    for route in &routes {
        let body = json!({"text": "hello", "session": "adas-root", "model": DEEPSEEK});
        let body = if route.starts_with("GET") {
            json!({})
        } else {
            body
        };
        assert_eq!(
            ["", &gone].map(|token| call(&proxy, token, route, body.clone()).status),
            [401; 2],
            "{route}"
        );
        let answer = call(&proxy, &bob, route, body);
        if answer.status == 200 {
            assert_lacks(&answer.raw, "ada");
        }
        if answer.status != 403 {
            open_to_members.push(format!("{route} {}", answer.status));
        }
    }
    open_to_members.sort();
    assert_eq!(
        open_to_members,
        [
            "GET /api/agents 200",
            "GET /api/agents/adas-child 404",
            "GET /api/agents/adas-child/diff 404",
            "GET /api/agents/adas-child/transcript 400",
            "GET /api/agents/find 400",
            "GET /api/agents/runs/adas-child 404",
            "GET /api/agents/session-diff 404",
            "GET /api/agents/stats 200",
            "GET /api/logs 200",
            "GET /api/logs/1 404",
            "GET /api/me 200",
            "GET /api/me/spending 200",
            "GET /api/usage 200",
            "GET /api/usage/waste 200",
            "POST /api/agents/adas-child/discard 400",
            "POST /api/agents/adas-child/merge 400",
            "POST /api/agents/adas-child/move 404",
            "POST /api/agents/adas-child/redo 400",
            "POST /api/agents/adas-child/resume 404",
            "POST /api/agents/adas-child/say 404",
            "POST /api/agents/adas-child/stop 404",
            "POST /api/agents/adas-child/undo 400",
            "POST /api/agents/adas-child/withdraw 404",
            "POST /api/agents/stop-all 404",
            "PUT /api/agents/runs/adas-child 400",
        ]
    );
    for route in [
        "GET /v1/models",
        "GET /v1/responses",
        "POST /v1/responses",
        "POST /v1/responses/compact",
        "POST /v1/messages",
        "POST /v1/messages/count_tokens",
        "POST /v1/chat/completions",
    ] {
        assert_eq!(
            ["", &gone].map(|token| call(&proxy, token, route, json!({})).status),
            [401; 2],
            "{route}"
        );
    }
    let probe = call(
        &proxy,
        &bob,
        "GET /api/usage",
        json!({"ifUnchanged": {"/port": 1}}),
    );
    assert_eq!(probe.status, 400);
    assert_lacks(probe.raw, &rig.port.to_string());
}

#[test]
pub fn nothing_crosses_between_members_who_send_the_same_ids() {
    let provider = working();
    let rig = gateway_rig(&provider).with(json!({"sessionBudget": {"usd": 5}}));
    let proxy = rig.serve();
    let [ada, bob] = ["ada", "bob"].map(|name| add(&rig, name));
    let ask = |token: &str, thread: &str, root: &str| {
        let task = message("user", &format!("TASK-{}", &token[token.len() - 6..]));
        proxy.ask(&with_token(
            Ask::new(DEEPSEEK).child(thread, root).item(task),
            token,
        ))
    };
    ask(&ada, "kid", "root");
    ask(&bob, "kid", "root");
    // The shared token does not become a member by writing their ids.
    ask(SHARED, "kid@ada", "root@ada");

    call(
        &proxy,
        &ada,
        "POST /api/agents/kid/say",
        json!({"text": "FOR-ADA"}),
    );
    ask(&bob, "kid", "root");
    assert_lacks(provider.last().text, "FOR-ADA");
    ask(&ada, "kid", "root");
    assert_has(provider.last().text, "FOR-ADA");

    assert_eq!(
        call(&proxy, &ada, "POST /api/agents/kid/stop", json!({})).status,
        200
    );
    assert_has(ask(&ada, "kid", "root").text(), "Stopped by the user");
    // Together they have spent the session's budget, and neither has alone.
    assert_eq!(ask(&bob, "kid", "root").items()[0]["type"], "function_call");

    for (token, name, usd) in [(&ada, "ada", 2.0), (&bob, "bob", 3.0)] {
        let sessions = get(&proxy, token, "/api/agents")["sessions"].take();
        assert_eq!(column(&sessions, "id"), json!(["root"]));
        let kid = get(&proxy, token, "/api/agents/kid");
        assert_eq!(
            [
                &kid["threadId"],
                &kid["parentId"],
                &kid["member"],
                &kid["costUsd"]
            ],
            [&json!("kid"), &json!("root"), &json!(name), &json!(usd)]
        );
        assert_eq!(
            each(&kid["notes"])
                .iter()
                .any(|note| note["text"] == "FOR-ADA"),
            name == "ada"
        );
        assert_eq!(get(&proxy, token, "/api/usage")["totals"]["costUsd"], usd);
        assert_eq!(
            column(
                &get(&proxy, token, "/api/logs?session=root")["requests"],
                "member"
            ),
            json!([name, name, name])
        );
    }
    assert_eq!(
        get(&proxy, &bob, "/api/logs?member=ada")["requests"],
        json!([])
    );
    assert_eq!(
        call(&proxy, &bob, "GET /api/agents/kid@ada", json!({})).status,
        404
    );
    assert_has(rig.ocx("agent show kid"), "kid@bob");
    assert_eq!(
        each(&get(&proxy, ADMIN, "/api/logs?session=root")["requests"]).len(),
        7
    );
}

#[test]
pub fn a_members_budget_holds_for_every_kind_of_request_and_over_a_restart() {
    let provider = working();
    let rig = gateway_rig(&provider);
    let [ada, bob] = ["ada --usd-per-day 2", "bob --usd-per-month 1"].map(|line| add(&rig, line));
    let mut proxy = rig.serve();
    let turn =
        |proxy: &Proxy, token: &str| proxy.ask(&with_token(Ask::new(DEEPSEEK).thread("t"), token));
    assert_eq!(
        [&ada, &ada, &ada, &bob, &bob].map(|token| turn(&proxy, token).completed()),
        [true, true, false, true, false]
    );
    assert_has(
        turn(&proxy, &ada).error().1,
        "ocx member set ada --usd-per-day N",
    );
    assert_has(turn(&proxy, &bob).error().1, "this month");
    let as_helper = Ask::new(DEEPSEEK).header("x-openai-subagent", "guardian");
    assert!(!proxy.ask(&with_token(as_helper, &ada)).completed());
    assert_eq!(provider.seen().len(), 3);

    assert_eq!(
        get(&proxy, &ada, "/api/me/spending")["members"][0]["today"]["usd"],
        2.0
    );
    drop(proxy);
    proxy = rig.serve();
    assert!(!turn(&proxy, &ada).completed());
    rig.ocx("member set ada --usd-per-day -").ok();
    assert!(turn(&proxy, &ada).completed());
    eventually("the list shows it", || {
        rig.ocx("member list").stdout.contains("$3.00")
    });
}

#[test]
fn a_member_reaches_only_their_models_also_by_fallback() {
    let deepseek = Provider::saying(Wire::Chat, Reply::error(503, "down"));
    let claude = Provider::saying(Wire::Anthropic, Reply::text("claude"));
    let rig = gateway_rig(&deepseek)
        .with(json!({"providers": {"a": claude.config()}, "subagentModelFallback": [CLAUDE]}));
    rig.ocx(&format!("combo set both --targets {DEEPSEEK},{CLAUDE}"))
        .ok();
    let [ada, bob] = ["ada --models d/*", "bob --models combo/both"].map(|line| add(&rig, line));
    let proxy = rig.serve();

    let refused = proxy.ask(&with_token(
        Ask::new(CLAUDE).set("stream", json!(false)),
        &ada,
    ));
    assert_eq!(
        (refused.status, &*refused.error().0),
        (403, "model_not_allowed")
    );
    for ask in [
        Ask::new(DEEPSEEK).child("kid", "root"),
        Ask::new("combo/both"),
    ] {
        assert!(!proxy.ask(&with_token(ask, &ada)).completed());
    }
    assert_eq!(claude.seen().len(), 0);
    assert_eq!(
        proxy.ask(&with_token(Ask::new("combo/both"), &bob)).text(),
        "claude"
    );
    assert!(!proxy.ask(&with_token(Ask::new(CLAUDE), &bob)).completed());

    let listed = get(&proxy, &ada, "/v1/models");
    assert_eq!(
        [
            column(&listed["data"], "id"),
            column(&listed["models"], "slug")
        ],
        [json!([DEEPSEEK]), json!([DEEPSEEK])]
    );
    assert_has(
        rig.ocx("member set ada --models d/nothing*"),
        "fits no model",
    );
}

#[test]
fn a_members_error_names_no_key_or_setting_and_the_admin_gets_the_rest() {
    let closed = closed_url();
    let address = closed.trim_start_matches("http://");
    let broken_off = Reply::text("one two three four").fault(Fault::Cut(3));
    for (reply, settings, told, withheld) in [
        (
            Reply::error(401, "Incorrect key: sk-ab**yz"),
            json!({}),
            "no key that works",
            "sk-ab",
        ),
        (
            Reply::text("ok"),
            json!({"apiKey": "${UNSET_KEY}"}),
            "no key that works",
            "UNSET_KEY",
        ),
        (
            Reply::text("ok"),
            json!({"baseUrl": closed}),
            "cannot reach",
            address,
        ),
        (
            Reply::error(429, "slow down"),
            json!({}),
            "slow down",
            "maxConcurrentRequests",
        ),
        (
            Reply::error(500, "on fire"),
            json!({}),
            "on fire",
            "provider test",
        ),
        (broken_off, json!({}), "failed", "provider test"),
    ] {
        let provider = Provider::saying(Wire::Chat, reply);
        let rig = gateway_rig(&provider).with(json!({"providers": {"d": settings}}));
        let ada = add(&rig, "ada");
        let proxy = rig.serve();

        let error = proxy.ask(&with_token(Ask::new(DEEPSEEK), &ada)).error().1;
        assert_has(&error, told);
        assert_has(&error, "tell the gateway's admin");
        assert_lacks(&error, withheld);
        let logged = get(&proxy, &ada, "/api/logs");
        assert_has(&logged, told);
        assert_lacks(logged, withheld);

        let status = rig.ocx("status --json");
        assert_has(&status, withheld);
        assert_lacks(status, "tell the gateway's admin");
    }
}

#[test]
fn a_name_that_is_used_again_is_pointed_out() {
    let provider = working();
    let rig = gateway_rig(&provider);
    let first = rig.ocx("member add bob --json").ok();
    assert_lacks(&first, "earlier member");
    let token = first.json()["token"].take();
    let proxy = rig.serve();
    // Without a thread, as from an SDK.
    let body = json!({"model": DEEPSEEK, "messages": [{"role": "user", "content": "hi"}]});
    let answer = call(
        &proxy,
        token.as_str().unwrap(),
        "POST /v1/chat/completions",
        body,
    );
    assert_eq!(answer.status, 200);
    get(&proxy, ADMIN, "/api/logs");

    rig.ocx("member remove bob").ok();
    assert_has(rig.ocx("member add bob").ok(), "earlier member");
}
