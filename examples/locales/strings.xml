<?xml version="1.0" encoding="utf-8"?>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
    <!-- The garden -->
    <string name="title">My house</string>
    <string name="open">Open the door</string>
    <string name="close">Don\'t close the <b>window</b>, <xliff:g id="name">%1$s</xliff:g>!\nThanks.</string>
    <string name="help"><![CDATA[I am <i>tired</i>.]]></string>
    <string name="brand" translatable="false">Red Fox</string>
    <string name="alias">@string/title</string>
    <plurals name="dogs">
        <item quantity="one">I have %d dog.</item>
        <item quantity="other">I have %d dogs.</item>
    </plurals>
    <string-array name="days">
        <item>Monday</item>
        <item>Tuesday</item>
    </string-array>
</resources>
