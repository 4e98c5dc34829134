// Reflection that a marker can follow, so that its bundle needs no descriptor.
using System;
using System.Diagnostics.CodeAnalysis;
using System.Linq.Expressions;
using System.Reflection;

class ByName { public override string ToString() => "by name"; }
class ByParameter { public static string Say() => "by parameter"; }
class ByGeneric { public string Text => "by generic"; }
class ByField { public override string ToString() => "by field"; }
class ByDependency { static string Say() => "by dependency"; }
class ByAttribute { public override string ToString() => "by attribute"; }
struct Money { public static Money operator +(Money a, Money b) { Console.WriteLine("by operator"); return a; } }

class MakesAttribute(int[] padding, [DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] Type type) : Attribute
{
    [DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] public Type Type { get; } = type;
    public DayOfWeek Day { get; set; } = (DayOfWeek)padding.Length;
}

[Makes([1, 2], typeof(ByAttribute), Day = DayOfWeek.Friday)]
static class Annotated
{
    [DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicParameterlessConstructor)] static Type kept;

    static object Call([DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicMethods)] Type type) =>
        type.GetMethod("Say").Invoke(null, null);

    static object Read<[DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicProperties)] T>(T item) =>
        typeof(T).GetProperty("Text").GetValue(item);

    [DynamicDependency("Say", typeof(ByDependency))]
    [UnconditionalSuppressMessage("Trimming", "IL2075")]
    static object Hidden(object item) =>
        item.GetType().GetMethod("Say", BindingFlags.Static | BindingFlags.NonPublic).Invoke(null, null);

    static void Main(string[] args)
    {
        Console.WriteLine(Activator.CreateInstance(Type.GetType("ByName")));
        Console.WriteLine(Activator.CreateInstance(Type.GetType("System.Collections.Generic.Stack`1[[ByName]], System.Collections")));
        Type chosen = args.Length > 9 ? typeof(Annotated) : typeof(ByParameter);
        Console.WriteLine(Call(chosen));
        Console.WriteLine(Read(new ByGeneric()));
        kept = typeof(ByField);
        Console.WriteLine(Activator.CreateInstance(kept));
        Console.WriteLine(Hidden(new ByDependency()));
        var attribute = typeof(Annotated).GetCustomAttribute<MakesAttribute>();
        Console.WriteLine($"{Activator.CreateInstance(attribute.Type)} on {attribute.Day}");
        var money = Expression.Constant(new Money());
        Expression.Lambda<Func<Money>>(Expression.Add(money, money)).Compile()();
        Console.WriteLine(Assembly.Load("System.Net.Primitives").GetName().Name);
    }
}
