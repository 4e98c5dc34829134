#!/bin/sh
# Types that are large in one way each load, and are used, in less than three times dotnet's processor time.
# Set ILRUN and DOTNET_ROOT. The arguments name the shapes to try, by default all.
# shellcheck disable=SC2317 # Each shape is called by its name.
# shellcheck source=../tests/defaults/prelude
. "$(dirname "$0")/../tests/defaults/prelude"

# each COUNT TEXT: the text for each number up to the count, with the number in place of each @.
each() { seq "$1" | sed "s/.*/$(printf %s "$2" | sed 's/@/\&/g')/"; }
list() { each "$1" "$2" | paste -sd,; }

interfaces() {
    each 2500 'interface I@ { void M@(); }'
    echo "class All : $(list 2500 I@) { $(each 2500 'public void M@() { }')"
    echo "static void Main() { object all = new All(); $(each 2500 '((I@)all).M@();') } }"
}

explicit_implementations() {
    each 2500 'interface I@ { void M(); }'
    echo "class All : $(list 2500 I@) { $(each 2500 'void I@.M() { }')"
    echo "static void Main() { object all = new All(); $(each 2500 '((I@)all).M();') } }"
}

default_implementations() {
    each 2000 'interface I@ { void M(); } interface J@ : I@ { void I@.M() { } }'
    echo "class All : $(list 2000 J@) {"
    echo "static void Main() { object all = new All(); $(each 2000 '((I@)all).M();') } }"
}

instantiations() {
    echo "interface I<in T> { void M(T item); } $(each 2000 'class C@ { }')"
    echo "class All : $(list 2000 'I<C@>') { $(each 2000 'public void M(C@ item) { }') } class Heir : All {"
    echo "static void Main() { object all = new Heir(); $(each 2000 '((I<C@>)all).M(null);') } }"
}

overrides() {
    echo "abstract class Base<T> { $(each 20000 'public abstract void M@();') }"
    echo "class All : Base<int> { $(each 20000 'public override void M@() { }')"
    echo "static void Main() { Base<int> all = new All(); $(each 20000 'all.M@();') } }"
}

fields() {
    echo "class Box<T> { $(each 30000 'public T F@;') }"
    echo "class All { static void Main() { var box = new Box<int>(); $(each 30000 'box.F@ = 1;') } }"
}

overlapping_fields() {
    echo "using System.Runtime.InteropServices; [StructLayout(LayoutKind.Explicit)]"
    echo "class All { $(each 30000 '[FieldOffset(8 * @)] object F@;') static void Main() { new All(); } }"
}

generic_parameters() {
    echo "class Box<$(list 5000 T@)> $(each 5000 'where T@ : class') { $(each 5000 'T@ F@;') }"
    echo "class All { static void Main() { new Box<$(list 5000 string)>(); } }"
}

nested_classes() {
    echo "class All { $(each 20000 'class N@ { }')"
    echo "static void Main() { for (int i = 1; i <= 20000; i++) System.Type.GetType(\"All+N\" + i, true); } }"
}

[ $# -gt 0 ] || set -- interfaces explicit_implementations default_implementations instantiations overrides fields \
    overlapping_fields generic_parameters nested_classes
config
for shape; do
    "$shape" > app.cs
    csc -optimize+ -out:app/app.dll app.cs
    /usr/bin/time -o wanted -f '%U %S' "$DOTNET_ROOT/dotnet" app/app.dll
    /usr/bin/time -o got -f '%U %S' "$ILRUN" app/app.dll
    echo "$shape $(cat wanted) $(cat got)" | awk '{
        printf "%s: dotnet %.2f s, ilrun %.2f s\n", $1, $2 + $3, $4 + $5; exit $4 + $5 >= 3 * ($2 + $3)
    }' || failed=1
done
exit "$failed"
