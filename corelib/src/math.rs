//! `Math` and `MathF`. These call the C library, as dotnet does, so that the last bit agrees.

use crate::arguments::Out;

macro_rules! math {
    ($($class:literal, $float:ty: $($name:ident($($argument:ident),*) = $function:ident),*;)*) => {
        mod c {
            unsafe extern "C" {
                $($(pub safe fn $function($($argument: $float),*) -> $float;)*)*
            }
        }

        natives! {$($class {
            $(fn $name($($argument: $float),*) -> $float { c::$function($($argument),*) })*

            fn Ceiling(x: $float) -> $float { x.ceil() }
            fn Floor(x: $float) -> $float { x.floor() }
            fn Sqrt(x: $float) -> $float { x.sqrt() }
            fn FusedMultiplyAdd(x: $float, y: $float, z: $float) -> $float { x.mul_add(y, z) }

            fn ModF(x: $float, whole: Out<$float>) -> $float {
                whole.set(x.trunc());
                (if x.is_infinite() { 0.0 } else { x.fract() }).copysign(x)
            }

            fn SinCos(x: $float, sine: Out<$float>, cosine: Out<$float>) {
                sine.set(x.sin());
                cosine.set(x.cos());
            }
        })*}
    };
}

math! {
    "System.Math", f64:
        Acos(x) = acos, Acosh(x) = acosh, Asin(x) = asin, Asinh(x) = asinh, Atan(x) = atan, Atanh(x) = atanh,
        Atan2(y, x) = atan2, Cbrt(x) = cbrt, Cos(x) = cos, Cosh(x) = cosh, Exp(x) = exp, Log(x) = log,
        Log2(x) = log2, Log10(x) = log10, Pow(x, y) = pow, Sin(x) = sin, Sinh(x) = sinh, Tan(x) = tan, Tanh(x) = tanh;
    "System.MathF", f32:
        Acos(x) = acosf, Acosh(x) = acoshf, Asin(x) = asinf, Asinh(x) = asinhf, Atan(x) = atanf, Atanh(x) = atanhf,
        Atan2(y, x) = atan2f, Cbrt(x) = cbrtf, Cos(x) = cosf, Cosh(x) = coshf, Exp(x) = expf, Log(x) = logf,
        Log2(x) = log2f, Log10(x) = log10f, Pow(x, y) = powf, Sin(x) = sinf, Sinh(x) = sinhf, Tan(x) = tanf,
        Tanh(x) = tanhf;
}
