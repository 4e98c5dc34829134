// Only a method that is never called mentions System.Net.Http, which loading the class looks for.
class Program
{
    void Send<T>() where T : System.Net.Http.HttpContent { }

    static void Main() => System.Console.WriteLine(new Program());
}
