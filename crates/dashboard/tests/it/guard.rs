use std::collections::BTreeSet;
use std::io::Read;

use crate::rig::Rig;

/// The method and path of each route that the server describes.
fn served(rig: &Rig) -> Vec<(String, String)> {
    let description = rig.get("openapi.json");
    let mut routes = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        let path = format!("/api/v1{}", path.replace("{id}", "ID"));
        let methods = methods.as_object().unwrap().keys();
        routes.extend(methods.map(|method| (method.to_uppercase(), path.clone())));
    }
    assert!(routes.len() > 30, "{routes:?}");
    routes
}

#[test]
fn the_manual_lists_exactly_the_routes() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/api.md");
    let manual = std::fs::read_to_string(manual).unwrap().replace("/NAME`", "/ID`");
    let cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let routes = cells.filter_map(|cell| cell.split_once(" /")).chain([("GET", "openapi.json")]);
    let documented = routes.map(|(method, path)| (method.to_owned(), format!("/api/v1/{path}")));
    assert_eq!(BTreeSet::from_iter(documented), BTreeSet::from_iter(served(&Rig::new())));
}

#[test]
fn every_route_needs_the_token_and_our_own_host_and_origin() {
    let rig = Rig::new();
    let [host, token] = rig.own_headers().try_into().unwrap();
    let origin = |origin: &str| vec![host.clone(), token.clone(), format!("origin: {origin}")];
    for (method, path) in served(&rig) {
        let status = |headers: Vec<String>| rig.raw(&method, &path, &headers, "").0;
        assert_eq!(status(vec![host.clone()]), 401, "{method} {path}");
        assert_eq!(status(vec![host.clone(), format!("{token}0")]), 401, "{method} {path}");
        assert_eq!(status(vec![token.clone()]), 403, "{method} {path}");
        assert_eq!(status(vec!["host: site.example".into(), token.clone()]), 403, "{path}");
        for foreign in ["http://site.example", "http://127.0.0.1:1", "null"] {
            assert_eq!(status(origin(foreign)), 403, "{method} {path}");
        }
        let own = status(origin(&format!("http://{}", rig.address)));
        assert!(matches!(own, 200 | 400 | 404), "{method} {path}: {own}");
    }
    assert_eq!(rig.raw("GET", "/api/v9/none", std::slice::from_ref(&host), "").0, 401);
    assert_eq!(rig.raw("GET", &format!("/api/v1/runs?token={}", rig.token), &[host], "").0, 200);
}

#[test]
fn the_page_holds_no_token_and_may_load_only_its_own_files() {
    let rig = Rig::new();
    let (status, mut response) = rig.raw("GET", "/", &rig.own_headers()[..1], "");
    let mut page = String::new();
    response.read_to_string(&mut page).unwrap();
    assert_eq!(status, 200);
    assert!(page.contains("content-security-policy: default-src 'none'; script-src 'self';"));
    assert!(!page.contains(&rig.token));
    assert_eq!(rig.raw("GET", "/", &["host: site.example".into()], "").0, 403);
    assert_ne!(rig.token, Rig::new().token);
}

#[test]
fn a_path_is_never_taken_for_an_id() {
    let rig = Rig::new();
    let id = rig.record(crate::stage::PAIR, "Go");
    let trace = rig.path(&format!("traces/{id}.jsonl"));
    let route = format!("runs/{}", trace.to_str().unwrap().replace('/', "%2F"));
    rig.refuses("GET", &route, ().into(), 404, "is not a run's id");
    rig.refuses("GET", "teams/..%2Fconfig", ().into(), 404, "is not the name of a team file");
}
