// Libraries that reflect on the program's types, and the program's own reflection on computed names.
using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.ComponentModel.DataAnnotations;
using System.IO;
using System.Linq;
using System.Numerics;
using System.Reflection;
using System.Runtime.Serialization;
using System.Text;
using System.Text.Json;
using System.Xml.Serialization;

var order = new Order { Id = 700, Lines = ["tea"], Where = new(1, 2) };
string json = JsonSerializer.Serialize(order);
Console.WriteLine($"{json} {JsonSerializer.Deserialize<Order>(json).Id} {JsonSerializer.Serialize(new Complex(3, 4))}");

var xml = new StringWriter();
new XmlSerializer(typeof(Order)).Serialize(xml, order);
Console.WriteLine(((Order)new XmlSerializer(typeof(Order)).Deserialize(new StringReader(xml.ToString()))).Lines[0]);

var contract = new MemoryStream();
new DataContractSerializer(typeof(Order)).WriteObject(contract, order);
Console.WriteLine(Encoding.UTF8.GetString(contract.ToArray()));

dynamic late = order, name = "System.Net.IPAddress, System.Net." + "Primitives";
Console.WriteLine($"{late.Twice()} {Type.GetType(name).GetMethod("Parse", new[] { typeof(string) }).Invoke(null, new[] { "1.2.3.4" })}");

Console.WriteLine(TypeDescriptor.GetConverter(typeof(System.Drawing.Color)).ConvertFromString("Red"));
Console.WriteLine(Validator.TryValidateObject(order, new ValidationContext(order), null, true));
Console.WriteLine(new[] { order }.AsQueryable().Where(each => each.Id > 1).Sum(each => each.Id));

// A search for plug-ins finds no more than the program came with.
foreach (string file in Directory.GetFiles(AppContext.BaseDirectory, "*.dll"))
    Console.WriteLine(Assembly.LoadFrom(file).GetTypes().Count(type => type.Name == "Order"));

public class Order
{
    [Range(0, 99)] public int Id { get; set; }
    public List<string> Lines { get; set; }
    public System.Drawing.Point Where { get; set; }
    public int Twice() => 2 * Id;
}
