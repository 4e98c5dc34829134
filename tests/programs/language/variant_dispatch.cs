// Which of several instantiations of a variant interface answers a call that fits them all.
using System;

foreach (ISink<ArgumentException> sink in new ISink<ArgumentException>[] { new Base(), new Anew(), new Listed() })
    Console.WriteLine(sink.Take(null));
Console.WriteLine(((ISink<int>)new Collapsed()).Take(0));
Console.WriteLine(((Variadic)new Plain()).Name());

interface ISink<in T> { string Take(T value); }

class Base : ISink<object> { public string Take(object value) => "inherited"; }

class Anew : Base, ISink<Exception>, ISink<object>
{
    public new string Take(object value) => "implemented anew";
    public string Take(Exception value) => "added";
}

class Listed : Base, ISink<object>, ISink<Exception>
{
    public string Take(Exception value) => "added";
}

class Pair<T, U>
{
    public virtual string Take(T value) => "first";
    public virtual string Take(U value) => "second";
}

class Collapsed : Pair<int, int>, ISink<int> { }

class Variadic
{
    public virtual string Name() => "base";
}

class Plain : Variadic
{
    public override string Name() => "plain";
    public virtual string Name(__arglist) => "variadic";
}
