<!-- What ilrun itself calls or instantiates in CoreLib. A test holds this against the names in ilrun's source. -->
<linker>
  <assembly fullname="System.Private.CoreLib">
    <!-- Starting and ending -->
    <type fullname="System.Environment"><method name="InitializeCommandLineArgs" /></type>
    <type fullname="System.StartupHookProvider"><method name="ManagedStartup" /></type>
    <type fullname="System.Diagnostics.Tracing.EventSource"><method name="InitializeDefaultEventSources" /></type>
    <type fullname="System.AppContext"><method name="OnProcessExit" /><method name="OnUnhandledException" /></type>

    <!-- Objects, threads and the collector -->
    <type fullname="System.Object"><method name="ToString" /><method name="Finalize" /></type>
    <type fullname="System.String"><method name="Ctor" /></type>
    <type fullname="System.Array"><method name=".ctor" /></type>
    <type fullname="System.SZArrayHelper" />
    <type fullname="System.GC"><method name="RunFinalizers" /></type>
    <type fullname="System.Threading.Thread"><method name="StartCallback" /></type>
    <type fullname="System.Threading.Monitor"><method name="Enter" /><method name="Exit" /></type>
    <type fullname="System.Collections.Generic.*Comparer`1"><method name=".ctor" /></type>
    <type fullname="System.*Byte"><method name="CompareTo" /></type>
    <type fullname="System.Int*"><method name="CompareTo" /></type>
    <type fullname="System.UInt*"><method name="CompareTo" /></type>
    <type fullname="System.Collections.Generic.StringEqualityComparer"><method name=".ctor" /></type>
    <type fullname="System.Runtime.InteropServices.DynamicInterfaceCastableHelpers" />

    <!-- Exceptions -->
    <type fullname="System.*Exception"><method name=".ctor" /></type>
    <type fullname="System.Exception"><method name="get_Message" /></type>
    <type fullname="System.AppDomain"><method name="get_CurrentDomain" /></type>
    <type fullname="System.Runtime.ExceptionServices.FirstChanceExceptionEventArgs"><method name=".ctor" /></type>
    <type fullname="System.Runtime.ExceptionServices.ExceptionHandling"><method name="SetUnhandledExceptionHandler" /></type>

    <!-- Reflection -->
    <type fullname="System.Type"><method name="GetType" /></type>
    <type fullname="System.RuntimeType"><method name=".ctor" /></type>
    <type fullname="System.Runtime*Handle"><method name="FromIntPtr" /></type>
    <type fullname="System.RuntimeTypeHandle"><method name="InternalAllocNoChecks_FastPath" /></type>
    <type fullname="System.Runtime*InfoStub"><method name=".ctor" /></type>
    <type fullname="System.Reflection.Runtime*"><method name=".ctor" /></type>
    <type fullname="System.Reflection.Pointer"><method name="Box" /></type>
    <type fullname="System.Reflection.InvokerEmitUtil/ThrowHelper" />
    <type fullname="System.Reflection.TypeNameResolver">
      <method name="GetTypeHelper" /><method name="GetTypeReferencedByCustomAttribute" />
    </type>
    <type fullname="System.Reflection.Emit.DynamicResolver" required="false" />

    <!-- Loading -->
    <type fullname="System.Reflection.AssemblyName"><method name=".ctor" /></type>
    <type fullname="System.Runtime.Loader.AssemblyLoadContext">
      <method name="get_Default" /><method name="OnAssemblyLoad" />
      <method name="OnAssemblyResolve" /><method name="OnResourceResolve" /><method name="OnTypeResolve" />
      <method name="Resolve" /><method name="ResolveSatelliteAssembly" /><method name="ResolveUsingResolvingEvent" />
      <method name="ResolveUnmanagedDll" /><method name="ResolveUnmanagedDllUsingEvent" />
    </type>

    <!-- Native calls -->
    <type fullname="System.Runtime.InteropServices.NativeLibrary"><method name="LoadLibraryCallbackStub" /></type>
    <type fullname="System.Runtime.InteropServices.SafeHandle" preserve="methods" />
    <type fullname="System.Runtime.InteropServices.ICustomMarshaler" />
    <type fullname="System.Runtime.InteropServices.Marshal">
      <method name="ThrowExceptionForHR" />
    </type>
    <type fullname="System.StubHelpers.DateMarshaler" preserve="methods" />
    <type fullname="System.Decimal"><method name="FromOACurrency" /><method name="ToOACurrency" /></type>
    <type fullname="System.Globalization.CultureInfo">
      <method name="get_CurrentCulture" /><method name="get_LCID" />
    </type>
    <type fullname="System.Runtime*Handle"><method name="get_Value" /></type>
    <type fullname="System.Text.StringBuilder">
      <method name="ToString" /><method name="Clear" /><method name="get_Capacity" />
      <method signature="System.Void .ctor(System.Int32)" />
      <method signature="System.Text.StringBuilder Append(System.String)" />
    </type>

    <!-- The embedding API -->
    <type fullname="System.Threading.SynchronizationContext" preserve="methods" />
    <type fullname="System.Threading.Tasks.Task">
      <method name="get_IsCompleted" /><method name="SetContinuationForAwait" />
    </type>
    <type fullname="System.Threading.Tasks.Task`1"><method name="get_Result" /></type>
    <type fullname="System.Threading.Tasks.ValueTask"><method name=".ctor" /><method name="AsTask" /></type>
    <type fullname="System.Threading.Tasks.ValueTask`1"><method name=".ctor" /><method name="AsTask" /></type>
    <type fullname="System.Runtime.CompilerServices.TaskAwaiter"><method name="GetResult" /></type>
  </assembly>
</linker>
