use tepui_analysis::source::{LineChange, Touched};

use super::{Project, subjects};

const PATH: &str = "src/main/java/com/shop/Validator.java";
const CHECK: &str = "com.shop.Validator.check";
const VALIDATOR: &str = r#"package com.shop;
class Validator {
    static final int ROUNDS = 1;
    boolean check(String sku) {
        log("start");
        for (int i = 0; i < ROUNDS; i++) {
            scrub(sku);
        }
        return ID.matcher(sku).find();
    }
    boolean check(int sku) {
        return sku > 0;
    }
    void scrub(String text) {
        text.trim();
    }
    void run(String order) {
        log("run");
        check(order);
    }
}
"#;

/// `run` calls `check` from line 19, and then `rest` follows.
fn profile(rest: &str, weight: u32) -> String {
    format!("com.shop.Validator.run||19;{CHECK}||{rest} {weight}\nother 100")
}

/// None of these moves a line.
fn with_decoys(plant: impl Fn(&Project)) -> Project {
    let project =
        Project::with(&[(PATH, VALIDATOR), ("billing/com/bank/Validator.java", &VALIDATOR.replace("shop", "bank"))]);
    project.edit("Reword a log line", PATH, "\"start\"", "\"begin\"");
    project.edit("Change an overload", PATH, "sku > 0", "sku > 1");
    plant(&project);
    project.edit("Comment", PATH, "(String sku) {", "(String sku)  {  // Of an order.");
    project.edit("Change a namesake", "billing/com/bank/Validator.java", "find()", "matches()");
    project.edit("Rename a variable", PATH, "sku", "key");
    project.edit("Reword the caller's log line", PATH, "\"run\"", "\"go\"");
    project
}

#[test]
fn the_commit_that_wrote_the_hot_line_is_first_and_comments_are_no_change() {
    let project = with_decoys(|it| it.edit("Simplify", PATH, "ID.matcher(sku).find()", "sku.matches(PATTERN)"));
    let trace = project.compare(CHECK, &profile("9", 2), &profile("9;java.lang.String.matches", 20));
    assert_eq!(
        subjects(&trace),
        ["Simplify", "Reword a log line", "Reword the caller's log line", "Rename a variable"]
    );
    let reason = "Changes the function at line 9, where the cost rose, and adds a call of java.lang.String.matches.";
    assert_eq!((&*trace.commits[0].reason, &*trace.commits[0].author, trace.likeliest().len()), (reason, "Bot", 1));
    let hottest: Vec<_> = trace.hottest(3).into_iter().map(|it| (it.line, it.change, it.text.trim())).collect();
    assert_eq!(hottest, [(Some(9), LineChange::Added, "return key.matches(PATTERN);")]);
}

#[test]
fn without_lines_the_new_call_decides() {
    let project = with_decoys(|it| it.edit("Simplify", PATH, "ID.matcher(sku).find()", "sku.matches(PATTERN)"));
    let trace = project.compare(CHECK, &profile("", 2), &profile(";java.lang.String.matches", 20));
    assert_eq!((subjects(&trace)[0], trace.likeliest().len()), ("Simplify", 1));
    assert!(trace.notes.iter().any(|note| note.contains("no line numbers")), "{:?}", trace.notes);
}

#[test]
fn a_callee_a_constant_a_loop_or_a_caller_outranks_a_cold_line_of_the_function() {
    for (from, to, touched) in [
        ("text.trim()", "text.strip()", Touched::Callee),
        ("ROUNDS = 1", "ROUNDS = 9", Touched::Used),
        ("i < ROUNDS", "i < 9 * ROUNDS", Touched::Function),
        ("check(order);", "for (var part : parts(order)) check(part);", Touched::Caller),
    ] {
        let project = with_decoys(|it| it.edit("Planted", PATH, from, to));
        let [base, head] = [2, 20].map(|weight| profile("7;com.shop.Validator.scrub||15", weight));
        let trace = project.compare(CHECK, &base, &head);
        assert_eq!(
            (subjects(&trace)[0], trace.commits[0].touched, trace.likeliest().len()),
            ("Planted", touched, 1),
            "{trace:#?}"
        );
    }
}

#[test]
fn a_function_is_followed_through_merges_and_renames_and_a_reverted_edit_comes_last() {
    let project = Project::with(&[(PATH, VALIDATOR)]);
    project.git(&["checkout", "-qb", "topic"]);
    project.edit("Planted", PATH, "find()", "matches()");
    project.git(&["checkout", "-q", "main"]);
    project.edit("Try", PATH, "log(\"start\")", "trace(\"start\")");
    project.git(&["merge", "-q", "--no-edit", "topic"]);
    project.edit("Revert", PATH, "trace(", "log(");
    project.git(&["mv", PATH, "src/main/java/com/shop/Checker.java"]);
    project.edit("Rename the class", "src/main/java/com/shop/Checker.java", "Validator", "Checker");
    let trace =
        project.compare("com.shop.Checker.check", &profile("9", 2), &profile("9", 20).replace("Validator", "Checker"));
    assert_eq!((subjects(&trace)[0], trace.likeliest().len()), ("Planted", 1), "{trace:#?}");
    assert!(subjects(&trace).iter().all(|it| ["Planted", "Try", "Revert"].contains(it)), "{trace:#?}");
}

#[test]
fn a_fix_that_only_the_base_has_is_named() {
    let project = Project::with(&[(PATH, VALIDATOR)]);
    project.git(&["checkout", "-qb", "hotfix"]);
    project.edit("Skip the search", PATH, "ID.matcher(sku).find()", "true");
    project.git(&["tag", "-f", "v1.0"]);
    project.git(&["checkout", "-q", "main"]);
    project.edit("Reword a log line", PATH, "\"start\"", "\"begin\"");
    let trace = project.compare(CHECK, &profile("9", 2), &profile("9", 20));
    assert_eq!(subjects(&trace), ["Skip the search", "Reword a log line"]);
    assert!(trace.commits[0].reason.starts_with("The head lacks this commit"));
}

#[test]
fn a_removed_cache_is_found_in_the_service_that_has_the_samples() {
    let source = "@cache\ndef price(item):\n    log(1)\n    return slow(item)\n";
    let project = Project::with(&[("billing/util.py", source), ("checkout/util.py", source)]);
    project.edit("Drop the cache", "checkout/util.py", "@cache\n", "\n");
    project.edit("Log", "checkout/util.py", "log(1)", "log(2)");
    project.edit("Another service", "billing/util.py", "slow", "slower");
    let [base, head] = [2, 20].map(|weight| format!("price|/app/util.py|4 {weight}\nother 100"));
    assert_eq!(subjects(&project.compare("price", &base, &head)), ["Drop the cache", "Log"]);
}

#[test]
fn frames_with_no_file_or_no_name_are_found() {
    for (path, source, frame) in [
        ("lib/sums.c", "int sum(int n);\nint sum(int n) {\n  return n * 1;\n}\n", "sum"),
        ("src/cart.rs", "fn sum(n: u8) -> u8 {\n  n * 1\n}\n", "shop::cart::sum::{{closure}}"),
        (
            "cart/all.go",
            "package cart\nfunc (c *Cart) Sum() int {\n  return c.n * 1\n}\n",
            "a.com/shop/cart.(*Cart).Sum",
        ),
        ("Prices.kt", "package com.shop\nclass Cart {\n  fun sum() = n * 1\n}\n", "com.shop.Cart.sum"),
        ("src/cart.ts", "export function sum(n: number) {\n  return n * 1\n}\n", "sum|/app/dist/cart.js|40"),
        (
            "app.js",
            "app.get('/a', () => {\n  other()\n})\napp.get('/b', () => {\n  n * 1\n})\n",
            "(anonymous app.js)|/app/app.js|4",
        ),
    ] {
        let project = Project::with(&[(path, source)]);
        project.edit("Planted", path, "* 1", "* 9");
        let [base, head] = [2, 20].map(|weight| format!("{frame} {weight}\nother 100"));
        let trace = project.compare(frame.split('|').next().unwrap(), &base, &head);
        assert_eq!((subjects(&trace), trace.file.as_deref()), (vec!["Planted"], Some(path)), "{trace:#?}");
    }
}

#[test]
fn a_closure_counts_as_lines_of_its_function() {
    let project = Project::with(&[("a.go", "package main\nfunc sum() {\n log(1)\n each(func() {\n  add(1)\n })\n}\n")]);
    project.edit("Planted", "a.go", "add(1)", "add(9)");
    project.edit("Log", "a.go", "log(1)", "log(2)");
    let [base, head] = [2, 20].map(|weight| format!("main.sum|a.go|4;main.sum.func1|a.go|5 {weight}\nother 80"));
    let trace = project.compare("main.sum", &base, &head);
    assert_eq!((subjects(&trace), trace.likeliest().len()), (vec!["Planted", "Log"], 1));
    assert!(trace.commits.iter().all(|commit| commit.touched == Touched::Function));
    assert!(trace.lines.iter().any(|it| (it.line, it.self_share, it.total_share) == (Some(5), Some(0.2), Some(0.2))));
}
