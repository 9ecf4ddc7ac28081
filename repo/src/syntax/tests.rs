use std::rc::Rc;

use proptest::prelude::*;

use super::*;
use crate::code::Code;

/// Each function of `source` ends its first line with a comment such as `@name+2`: what a profile calls it, and how many
/// lines follow.
#[track_caller]
fn finds_each(path: &str, source: &str) {
    let file = Parsed::new(source.into(), Language::of_file(path).unwrap());
    for (line, text) in (1..).zip(source.lines()) {
        let Some((names, more)) = text.split_once(" @@").and_then(|(_, mark)| mark.rsplit_once('+')) else { continue };
        for name in names.split(" | ") {
            let readings = Symbol::readings(name, None).into_iter().chain(Symbol::readings(name, Some(file.language)));
            let readings: Vec<_> = readings.filter(|it| it.languages.contains(&file.language)).collect();
            let fits: Vec<_> = file.definitions.iter().filter_map(|it| Some((readings[0].fit(it)?, it))).collect();
            let best = fits.iter().map(|(fit, _)| *fit).max();
            let found: Vec<_> =
                fits.iter().filter(|it| Some(it.0) == best).map(|it| file.lines(&it.1.tokens)).collect();
            assert_eq!(found, [line..=line + more.parse::<u32>().unwrap()], "{name} as {readings:?}");
        }
    }
}

#[test]
fn java() {
    finds_each(
        "Cart.java",
        r#"package com.shop;
public class Cart<T> extends Base implements Runnable {
    static final String TEXT = """
        } void run() { "
        """;
    Cart(int size) { // @@com.shop.Cart.<init> | com.shop.Cart.lambda$new$1+1
        this.size = size; char c = '}'; }
    @Cacheable(value = {"a"}) // @@com.shop.Cart.total | com.shop.Cart.lambda$total$0+6
    public <R> Map<String, List<R>> total(List<T> all)
            throws IOException {
        /* run() { */ new Thread(new Runnable() {
            public void run() { total(all); } // @@com.shop.Cart$1.run+0
        });
    }
    public void run() {} // @@com.shop.Cart.run+0
    abstract void none();
    record Line(int price) {
        public void run() { if (total(null) != null) { } } // @@com.shop.Cart$Line.run+0
    }
}"#,
    );
}

#[test]
fn kotlin() {
    finds_each(
        "Cart.kt",
        r#"package com.shop
data class Line(val price: Int)
fun <T> List<T>.second(): T = // @@com.shop.CartKt.second+2
    drop(1)
        .first()
class Cart(private val lines: List<Line>) : Base() {
    val size: Int = lines.size // @@com.shop.Cart.getSize+0
    @Timed // @@com.shop.Cart.total | com.shop.Cart$total$1.invokeSuspend | com.shop.Cart.total$lambda$0 | com.shop.Cart.total$default+3
    suspend fun total(rate: Int = 1): Map<String, Int> {
        return "${lines.map { "}" }}"
    }
    companion object {
        fun total() = 0 // @@com.shop.Cart$Companion.total+0
    }
}"#,
    );
}

#[test]
fn go() {
    finds_each(
        "cart.go",
        r#"package cart
var raw = `\`
func (c *Cart[T]) Add(item T) (int, error) { // @@a.com/shop/cart.(*Cart[...]).Add | a.com/shop/cart.(*Cart[go.shape.struct { a.b/c int }]).Add.func1.2+2
	go func() { Add(1) }()
}
func (l Line) Add() interface{} { return '}' } // @@a.com/shop/cart.Line.Add | a.com/shop/cart.Line.Add-fm+0
func Add[T any](x T) map[string]struct{} { // @@a.com/shop/cart.Add[...] | a.com/shop/cart.Add.gowrap1 | a.com/shop/cart.Sum.Add.func3+1
}"#,
    );
}

#[test]
fn python() {
    finds_each(
        "cart.py",
        r#"class Cart(Base):
    '''def total(): no'''
    @lru_cache(  # @@Cart.total | Cart.total.<locals>.<listcomp>+6
        maxsize=1)
    async def total(self, rate: dict = {}) -> int:
        text = f"""
unindented"""
        return [line for
  line in self]

# a comment
    def size(self): return 1  # @@size+0
def outer():  # @@outer+3
    def inner():  # @@outer.<locals>.inner+1
        pass
    return inner
"#,
    );
}

#[test]
fn javascript_and_typescript() {
    finds_each(
        "cart.tsx",
        r#"const BRACE = /[{/]/g, half = size / 2
export async function total<T>(cart: Cart<T>): Promise<{ sum: number }> { // @@total+2
  return `${cart.map((line) => `}`)}`
}
export const price = async (line: Line): Promise<number> => // @@price+1
  line.price
const View = () => <p>Don't {price(1)}</p> // @@View+0
const quoted = (text) => `"${text.replace(/["']/g, "")}"` // @@quoted+0
class Cart extends Base {
  with(item): () => void { return () => {} } // @@with+0
  get size(): number { return 1 } // @@get size | Cart.size+0
  #add = (line) => { // @@#add+1
  }
}
module.exports = {
  parse: function (text) { return [text] }, // @@parse+0
  print(text) { }, // @@Object.print+0
}
Cart.prototype.clear = function () { // @@Cart.clear+1
};"#,
    );
}

#[test]
fn c_and_cpp() {
    finds_each(
        "cart.cc",
        r#"#include <vector>
#define OPEN(x) do { x; } while (0)
static int hash(const char *text);
static struct line * // @@hash+3
hash(const char *text)
{ return R"x(})x"[1'000];
}
namespace shop {
class API Cart final : public Base {
 public:
  Cart() : size{1}, lines(2) { } // @@shop::Cart::Cart+0
  bool operator()(int a) const { return a; } // @@shop::Cart::operator()+0
};
template <class T> auto Box<T>::add(T item) noexcept -> int { // @@shop::Box<std::pair<int, int> >::add | shop::Box<int>::add(int)::{lambda(int)#1}::operator()+1
}
}"#,
    );
}

#[test]
fn rust() {
    finds_each(
        "cart.rs",
        r##"trait Priced { fn price(&self) -> u8; }
impl<'a, T: Into<u8>> Priced for Cart<'a, T> where T: Copy {
    #[inline] // @@<shop::cart::Cart<T> as shop::Priced>::price | shop::cart::Cart<T>::price::{{closure}}+3
    fn price(&self) -> u8 {
        /* /* } */ } */ r#"}""#; '}'; '\''
    }
}
pub(crate) fn price(all: impl Iterator<Item = [u8; 2]>) -> impl Fn() { // @@shop::cart::price+1
}"##,
    );
}

fn code(path: &str, source: &str) -> Code {
    let file = Rc::new(Parsed::new(source.into(), Language::of_file(path).unwrap()));
    Code::new(&file, file.definitions.iter().filter(|it| it.form == Form::Function)).unwrap()
}

#[test]
fn comments_and_layout_are_no_change_but_indentation_and_strings_are() {
    for (path, before, after, is_same) in [
        ("a.java", "void f() { g(1, 2); }", "/** Doc. */ void f()\r\n{\n g(1, // one\n 2);\n}", true),
        ("a.js", "function f() { g('a', [1]) }", "function f() {\n  g(\"a\", [1,],);\n}", true),
        ("a.py", "def f():\n  g(1)\n", "def f():\n    \"\"\"Doc.\"\"\"\n    g(\n 1)  # one\n", true),
        ("a.py", "def f():\n  for x in y:\n    g()\n  h()\n", "def f():\n  for x in y:\n    g()\n    h()\n", false),
        ("a.go", "func f() { g(\"a b\") }", "func f() { g(\"a  b\") }", false),
        ("a.go", "func f() { g(\"//a\") }", "func f() { g(\"//b\") }", false),
    ] {
        assert_eq!(code(path, before).is_same(&code(path, after)), is_same, "{after}");
    }
}

#[test]
fn a_new_name_for_a_variable_is_told_from_another_call_or_constant() {
    let before = code("a.java", "int f(int n) { return g(n, SMALL, fast); }");
    for (after, is_renamed) in [
        ("int f(int count) { return g(count, SMALL, fast); }", true),
        ("int sum(int n) { return g(n, SMALL, fast); }", true),
        ("int f(int n) { return h(n, SMALL, fast); }", false),
        ("int f(int n) { return g(n, LARGE, fast); }", false),
        ("int f(int n) { return g(n, SMALL, slow); }", false),
    ] {
        assert_eq!(before.is_renamed_in(&code("a.java", after)), is_renamed, "{after}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_and_any_name_is_read(
        text in r##"(def |func |fn |fun |class |impl |operator|r#|R|f|é|a|::|=>|\$\{|/\*|"""|\n  |[ \n(){}<>\[\]'"`/\\#@=:;,.$]){0,60}"##,
    ) {
        for path in ["a.java", "a.kt", "a.go", "a.py", "a.ts", "a.cc", "a.rs"] {
            let file = Parsed::new(text.clone(), Language::of_file(path).unwrap());
            for definition in &file.definitions {
                prop_assert!(definition.tokens.end <= file.tokens.len() && !file.lines(&definition.tokens).is_empty());
            }
            prop_assert!(Symbol::readings(&text, Some(file.language)).len() <= 1);
        }
    }
}
